package keyed

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/eddy/eddy/internal/jsonencode"
	"github.com/eddy/eddy/internal/plainjson"
	"github.com/eddy/eddy/retry"
)

// A Codec turns values into bytes, and back.
type Codec[V any] struct {
	Encode func(V) ([]byte, error)
	Decode func([]byte) (V, error)
}

func permanent(format string, args ...any) error { return retry.Permanent(fmt.Errorf(format, args...)) }

// JSON returns the default codec. [CheckJSON] tells whether it suits the type.
func JSON[V any]() *Codec[V] {
	plain := plainjson.For[V]()
	return &Codec[V]{
		Encode: jsonencode.UnescapedOf[V](),
		Decode: func(data []byte) (v V, err error) {
			if plain.Decode(data, &v) {
				return v, nil
			}
			var zero V
			v = zero
			err = json.Unmarshal(data, &v)
			return v, err
		},
	}
}

// CheckJSON returns an error, with its remedy, if JSON would drop or alter a part of a V.
func CheckJSON[V any]() error {
	t := reflect.TypeFor[V]()
	return checkJSON(t, t.String(), map[reflect.Type]bool{})
}

func checkJSON(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	seen[t] = true
	if coded, err := codesItself(t, path); coded || err != nil {
		return err
	}
	switch t.Kind() {
	case reflect.Interface:
		return fmt.Errorf("%s is an interface, whose type JSON forgets; use a concrete type or json.RawMessage", path)
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf(`%s is a %v, which JSON cannot hold; change its type, or tag it json:"-"`, path, t.Kind())
	case reflect.Map:
		if key := t.Key(); !isScalar(key) && !implements[encoding.TextUnmarshaler](key) || key.Kind() == reflect.Bool {
			return fmt.Errorf("%s has keys of type %v, which JSON cannot hold; use strings or integers", path, key)
		}
		return checkJSON(t.Elem(), path+"[]", seen)
	case reflect.Slice, reflect.Array:
		return checkJSON(t.Elem(), path+"[]", seen)
	case reflect.Pointer:
		return checkJSON(t.Elem(), path, seen)
	case reflect.Struct:
		return checkFields(t, path, map[string]bool{}, seen)
	default:
		return nil
	}
}

// checkFields takes the names of the struct that t is embedded in, where only one of equal names is written.
func checkFields(t reflect.Type, path string, names map[string]bool, seen map[reflect.Type]bool) error {
	for field := range t.Fields() {
		name, tagged := jsonName(field)
		var err error
		switch inner := embeddedStruct(field); {
		case field.Name == "_" || field.Tag.Get("json") == "-":
		case inner != nil && !tagged && !names["."+inner.String()]:
			names["."+inner.String()] = true // a struct may embed a pointer to itself
			err = checkFields(inner, path+"."+field.Name, names, seen)
		case !field.IsExported():
			err = fmt.Errorf(`%s.%s is not exported, so JSON drops it; export it, or tag it json:"-"`, path, field.Name)
		case names[name]:
			err = fmt.Errorf("%s.%s shares the JSON name %q with another field, so one is dropped; tag it with another", path, field.Name, name)
		default:
			names[name] = true
			err = checkJSON(field.Type, path+"."+field.Name, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// embeddedStruct returns the struct whose fields JSON would read and write in the field's place, or nil.
func embeddedStruct(field reflect.StructField) reflect.Type {
	t := field.Type
	if t.Kind() == reflect.Pointer && field.IsExported() {
		t = t.Elem()
	}
	if !field.Anonymous || t.Kind() != reflect.Struct {
		return nil
	}
	return t
}

// codesItself reports whether t has methods for both ways. It is an error to have only the one that encodes.
func codesItself(t reflect.Type, path string) (bool, error) {
	encodes := implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
	decodes := implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t)
	if encodes && !decodes {
		return false, fmt.Errorf("%s encodes itself but cannot decode itself; add UnmarshalJSON or UnmarshalText", path)
	}
	if encodes && t.Kind() == reflect.Struct && t.NumField() > 1 {
		for field := range t.Fields() {
			if coded, _ := codesItself(field.Type, path); coded && field.Anonymous && !hasOwnEncoding(t) {
				return false, fmt.Errorf("%s embeds %v, whose encoding replaces that of the other fields; give the field a name", path, field.Type)
			}
		}
	}
	return encodes, nil
}

// hasOwnEncoding reports whether a struct's encoding shows more than that of a field which it embeds.
func hasOwnEncoding(t reflect.Type) (own bool) {
	defer func() { own = own || recover() != nil }() // a method may not expect the zero value
	whole, _ := json.Marshal(reflect.New(t).Interface())
	for field := range t.Fields() {
		if part, _ := json.Marshal(reflect.New(field.Type).Interface()); field.Anonymous && string(part) == string(whole) {
			return false
		}
	}
	return true
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}
