// Package jsonencode encodes JSON as encoding/json does, but fails on text that is not
// UTF-8, which that would alter without a word.
package jsonencode

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"

	"github.com/eddy/eddy/internal/plainjson"
)

var (
	escaped = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false))
	plain   = jsonv2.JoinOptions(escaped, jsontext.EscapeForHTML(false))
)

// Value encodes v to the same bytes as [json.Marshal].
func Value(v any) ([]byte, error) {
	if data, ok := plainjson.Encode(v); ok {
		return data, nil
	}
	return encode(v, escaped)
}

// Unescaped is [Value] without the escapes for HTML.
func Unescaped(v any) ([]byte, error) {
	if data, ok := plainjson.Encode(v); ok && lacksEscapes(data) {
		return data, nil
	}
	return encode(v, plain)
}

// UnescapedOf returns [Unescaped] for one type. It encodes by pointer, as decoding goes, so that
// both find the same methods.
func UnescapedOf[T any]() func(T) ([]byte, error) {
	codec := plainjson.For[T]()
	return func(v T) ([]byte, error) {
		if data, ok := codec.Encode(&v); ok && lacksEscapes(data) {
			return data, nil
		}
		return encode(&v, plain)
	}
}

func lacksEscapes(data []byte) bool {
	return bytes.IndexByte(data, '\\') < 0 || !bytes.Contains(data, []byte(`\u`))
}

func encode(v any, options jsonv2.Options) ([]byte, error) {
	data, err := jsonv2.Marshal(v, options)
	if err == nil {
		return data, nil
	}
	if _, other := json.Marshal(v); other != nil {
		return nil, other
	}
	_, located := jsonv2.Marshal(v, options, json.ReportErrorsWithLegacySemantics(false))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](located); ok && syntax.JSONPointer != "" {
		err = fmt.Errorf("field %.200q", syntax.JSONPointer[1:])
	}
	return nil, fmt.Errorf("%w: the text is not UTF-8; convert it, or keep it in a []byte", err)
}
