package plainjson

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"
)

// escaped has the first byte of U+2028 and U+2029.
var escaped = controlsAnd("\"\\<>&\xe2")

// Most texts fit a draft, and so cost one allocation, of their own size.
const draftSize = 16 << 10

var drafts = sync.Pool{New: func() any { return new([draftSize]byte) }}

// Encode returns what [json.Marshal] does, or false. It takes no text that is not UTF-8.
func Encode(v any) ([]byte, bool) {
	if v == nil {
		return nil, false
	}
	return shapeOf(reflect.TypeOf(v)).text(reflect.ValueOf(v))
}

// Encode is that of the package.
func (c Codec[T]) Encode(v *T) ([]byte, bool) { return c.shape.text(reflect.ValueOf(v).Elem()) }

func (s *shape) text(v reflect.Value) ([]byte, bool) {
	if s == nil {
		return nil, false
	}
	draft, _ := drafts.Get().(*[draftSize]byte)
	defer drafts.Put(draft)
	data := s.encode(draft[:0], v)
	return bytes.Clone(data), data != nil
}

// encode appends v to data, or returns nil.
func (s *shape) encode(data []byte, v reflect.Value) []byte {
	switch {
	case s.kind == reflect.String:
		return appendString(data, v.String())
	case v.CanInt():
		return strconv.AppendInt(data, v.Int(), 10)
	case v.CanUint():
		return strconv.AppendUint(data, v.Uint(), 10)
	case s.kind == reflect.Bool:
		return strconv.AppendBool(data, v.Bool())
	case s.kind == reflect.Float64:
		return appendFloat(data, v.Float())
	case s.isTime:
		t, _ := reflect.TypeAssert[time.Time](v)
		data, err := t.AppendText(append(data, '"'))
		if err != nil {
			return nil
		}
		return append(data, '"')
	case s.kind == reflect.Struct:
		return s.encodeObject(data, v)
	case v.IsNil():
		return append(data, "null"...)
	case s.kind == reflect.Pointer:
		return s.elem.encode(data, v.Elem())
	}
	data = append(data, '[')
	for i := range v.Len() {
		if i > 0 {
			data = append(data, ',')
		}
		if data = s.elem.encode(data, v.Index(i)); data == nil {
			return nil
		}
	}
	return append(data, ']')
}

func (s *shape) encodeObject(data []byte, v reflect.Value) []byte {
	data = append(data, '{')
	start := len(data)
	for i := range s.fields {
		f := &s.fields[i]
		member := v.FieldByIndex(f.index)
		if f.omitZero && member.IsZero() || f.omitEmpty && f.kind != reflect.Struct && (member.IsZero() || f.kind == reflect.Slice && member.Len() == 0) {
			continue
		}
		if len(data) > start {
			data = append(data, ',')
		}
		if data = f.encode(append(data, f.label...), member); data == nil {
			return nil
		}
	}
	return append(data, '}')
}

func appendString(data []byte, text string) []byte {
	switch {
	case !utf8.ValidString(text):
		return nil
	case span(text, escaped) < len(text):
		return appendMarshaled(data, text)
	}
	return append(append(append(data, '"'), text...), '"')
}

func appendFloat(data []byte, f float64) []byte {
	if size := math.Abs(f); f == 0 || size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(data, f, 'f', -1, 64)
	}
	return appendMarshaled(data, f)
}

func appendMarshaled(data []byte, v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		return nil
	}
	return append(data, text...)
}
