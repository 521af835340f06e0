package plainjson

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Decode fills a zero T as json.Unmarshal does, or reports false and leaves it in any state. It takes
// no text that is not UTF-8, and no object with a name twice.
func Decode[T any](data []byte, into *T) bool { return For[T]().Decode(data, into) }

// Decode is that of the package.
func (c Codec[T]) Decode(data []byte, into *T) bool {
	s := c.shape
	if s == nil || !utf8.Valid(data) {
		return false
	}
	in := scanner{data: data}
	if !s.decode(&in, reflect.ValueOf(into).Elem()) {
		return false
	}
	in.skipSpace()
	return in.at == len(data)
}

func (s *shape) decode(in *scanner, v reflect.Value) bool {
	switch in.skipSpace(); {
	case in.peek() == 'n':
		return in.skipWord("null")
	case s.kind == reflect.String:
		text, ok := in.text()
		v.SetString(string(text))
		return ok
	case v.CanInt():
		n, ok := in.integer()
		v.SetInt(n)
		return ok && v.Int() == n
	case v.CanUint():
		n, err := strconv.ParseUint(string(in.number()), 10, 64)
		v.SetUint(n)
		return err == nil && v.Uint() == n
	case s.kind == reflect.Bool:
		v.SetBool(in.skipWord("true"))
		return v.Bool() || in.skipWord("false")
	case s.kind == reflect.Float64:
		f, err := strconv.ParseFloat(string(in.number()), 64)
		v.SetFloat(f)
		return err == nil
	case s.isTime:
		text, ok := in.unescapedText()
		t, _ := reflect.TypeAssert[*time.Time](v.Addr())
		return ok && t.UnmarshalText(text) == nil
	case s.kind == reflect.Struct:
		return s.decodeObject(in, v)
	case s.kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return s.elem.decode(in, v.Elem())
	}
	return s.decodeArray(in, v)
}

func (s *shape) decodeArray(in *scanner, v reflect.Value) bool {
	if !in.skip('[') {
		return false
	}
	if in.skip(']') {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return true
	}
	for n := 0; n == 0 || in.skip(','); n++ {
		v.Grow(1)
		v.SetLen(n + 1)
		if !s.elem.decode(in, v.Index(n)) {
			return false
		}
	}
	return in.skip(']')
}

func (s *shape) decodeObject(in *scanner, v reflect.Value) bool {
	if !in.skip('{') {
		return false
	}
	if in.skip('}') {
		return true
	}
	var seen uint64
	var unknown [][]byte
	for next, more := 0, true; more; more = in.skip(',') {
		i, name, ok := s.readName(in, next)
		if !ok {
			return false
		}
		if i < 0 {
			if len(unknown) == mostFields || slices.ContainsFunc(unknown, func(other []byte) bool { return bytes.Equal(other, name) }) || !in.skipMember() {
				return false
			}
			unknown = append(unknown, name)
			continue
		}
		if f := &s.fields[i]; seen&(1<<i) != 0 || !f.decode(in, v.FieldByIndex(f.index)) {
			return false
		}
		seen, next = seen|1<<i, i+1
	}
	return in.skip('}')
}

// readName passes a member's name and colon. The index is that of the field with the name, in
// whatever case. If there is none it is -1, and comes with the name.
func (s *shape) readName(in *scanner, likely int) (index int, name []byte, ok bool) {
	if likely < len(s.fields) && in.skipWord(s.fields[likely].label) {
		return likely, nil, true
	}
	name, ok = in.unescapedText()
	text := string(name)
	return slices.IndexFunc(s.fields, func(f field) bool { return strings.EqualFold(f.name, text) }), name, ok && in.skip(':')
}
