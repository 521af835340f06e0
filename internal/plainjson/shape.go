// Package plainjson is a short cut for the usual record: a struct of strings, numbers, booleans
// and times, or of pointers, slices and structs of those. It gives the result that encoding/json
// would, several times as fast, or none. So it reports no errors: whatever is unusual in a type
// or a text, it leaves to encoding/json.
package plainjson

import (
	"cmp"
	"encoding"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// deepest bounds the nesting of types, which keeps out those that contain themselves.
	deepest = 16
	// mostFields lets a word tell which fields were seen.
	mostFields = 64
)

// A shape is what there is to know of a plain type.
type shape struct {
	kind   reflect.Kind
	isTime bool
	elem   *shape
	fields []field
}

type field struct {
	*shape
	// label is the name in quotes, and a colon.
	name, label string
	// index has more than one number for a field of an embedded struct.
	index               []int
	omitEmpty, omitZero bool
}

var (
	shapes    sync.Map // of *shape by reflect.Type
	plainName = regexp.MustCompile(`^\w[\w-]*$`)
	// A type with one of these has its own way with JSON.
	methods = []reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
		reflect.TypeFor[jsonv2.MarshalerTo](), reflect.TypeFor[jsonv2.UnmarshalerFrom](),
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextAppender](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}
)

// A Codec has looked up its type once.
type Codec[T any] struct{ shape *shape }

// For returns the codec of a type, plain or not.
func For[T any]() Codec[T] { return Codec[T]{shapeOf(reflect.TypeFor[T]())} }

// shapeOf returns nil if t is not plain.
func shapeOf(t reflect.Type) *shape {
	known, found := shapes.Load(t)
	if !found {
		known, _ = shapes.LoadOrStore(t, newShape(t, 0))
	}
	s, _ := known.(*shape)
	return s
}

func newShape(t reflect.Type, depth int) *shape {
	s := &shape{kind: t.Kind(), isTime: t == reflect.TypeFor[time.Time]()}
	if s.isTime {
		return s
	}
	if depth > deepest || slices.ContainsFunc(methods, reflect.PointerTo(t).Implements) {
		return nil
	}
	switch s.kind {
	case reflect.Bool, reflect.String, reflect.Float64,
		reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return s
	case reflect.Pointer, reflect.Slice:
		isBase64 := s.kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8
		if s.elem = newShape(t.Elem(), depth+1); s.elem != nil && !isBase64 {
			return s
		}
	case reflect.Struct:
		if s.fields = fieldsOf(t, depth+1); len(s.fields) > 0 && len(s.fields) <= mostFields {
			return s
		}
	default:
	}
	return nil
}

// fieldsOf returns nil unless all are plain.
func fieldsOf(t reflect.Type, depth int) (fields []field) {
	for f := range t.Fields() {
		if tag := f.Tag.Get("json"); tag == "-" || tag == "" && !f.IsExported() && !f.Anonymous {
			continue
		}
		members := membersOf(f, depth)
		for _, member := range members {
			if slices.ContainsFunc(fields, func(other field) bool { return strings.EqualFold(other.name, member.name) }) {
				return nil
			}
		}
		if members == nil {
			return nil
		}
		fields = append(fields, members...)
	}
	return fields
}

// membersOf returns what a field adds to its object, or nil if that is not plain.
func membersOf(f reflect.StructField, depth int) []field {
	s, tag := newShape(f.Type, depth), f.Tag.Get("json")
	if s == nil {
		return nil
	}
	if f.Anonymous && tag == "" {
		for i := range s.fields {
			s.fields[i].index = slices.Concat(f.Index, s.fields[i].index)
		}
		return s.fields
	}
	name, omitEmpty := strings.CutSuffix(tag, ",omitempty")
	name, omitZero := strings.CutSuffix(name, ",omitzero")
	name = cmp.Or(name, f.Name)
	if !f.IsExported() || !plainName.MatchString(name) || omitZero && hasOwnZero(f.Type) {
		return nil
	}
	return []field{{s, name, `"` + name + `":`, f.Index, omitEmpty, omitZero}}
}

func hasOwnZero(t reflect.Type) bool {
	zeroer := reflect.TypeFor[interface{ IsZero() bool }]()
	return t.Implements(zeroer) || reflect.PointerTo(t).Implements(zeroer)
}

// A byteSet holds the bytes that cannot stand for themselves in a string.
// Its members are 1, so that several can be tested without a branch for each.
type byteSet [256]uint8

func controlsAnd(others string) *byteSet {
	var set byteSet
	for b := range set {
		if b < ' ' || strings.IndexByte(others, byte(b)) >= 0 {
			set[b] = 1
		}
	}
	return &set
}

// span returns how many of the first bytes of text are not in set.
func span[Text string | []byte](text Text, set *byteSet) int {
	t := text
	for len(t) >= 8 && set[t[0]]|set[t[1]]|set[t[2]]|set[t[3]]|set[t[4]]|set[t[5]]|set[t[6]]|set[t[7]] == 0 {
		t = t[8:]
	}
	for len(t) > 0 && set[t[0]] == 0 {
		t = t[1:]
	}
	return len(text) - len(t)
}
