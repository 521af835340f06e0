package plainjson

import (
	"encoding/json/jsontext"
	"math"
)

var notLiteral = controlsAnd(`"\`)

// A scanner reads the tokens of a JSON text that is UTF-8. After a fault it is of no further use.
type scanner struct {
	data []byte
	at   int
}

// peek returns 0 at the end.
func (in *scanner) peek() byte {
	if in.at < len(in.data) {
		return in.data[in.at]
	}
	return 0
}

func (in *scanner) skipSpace() {
	for b := in.peek(); b <= ' ' && (b == ' ' || b == '\n' || b == '\t' || b == '\r'); b = in.peek() {
		in.at++
	}
}

// accept passes the very next byte if it is b.
func (in *scanner) accept(b byte) bool {
	if in.peek() != b {
		return false
	}
	in.at++
	return true
}

func (in *scanner) skip(token byte) bool {
	in.skipSpace()
	return in.accept(token)
}

func (in *scanner) skipWord(word string) bool {
	in.skipSpace()
	end := in.at + len(word)
	if end > len(in.data) || in.peek() != word[0] || string(in.data[in.at:end]) != word {
		return false
	}
	in.at = end
	return true
}

func (in *scanner) acceptDigits() bool {
	start := in.at
	for in.peek()-'0' <= 9 {
		in.at++
	}
	return in.at > start
}

// integer stops before a fraction or an exponent, which is then no token.
func (in *scanner) integer() (_ int64, ok bool) {
	const mostDigits = 19 // no more can overflow a uint64
	negative := in.accept('-')
	rest, digits, size := in.data[in.at:], 0, uint64(0)
	for ; digits < len(rest) && rest[digits]-'0' <= 9; digits++ {
		size = 10*size + uint64(rest[digits]-'0')
	}
	in.at += digits
	ok = digits == 1 || digits > 1 && digits <= mostDigits && rest[0] != '0'
	if negative {
		return int64(-size), ok && size <= -math.MinInt64
	}
	return int64(size), ok && size <= math.MaxInt64
}

// number returns nil if there is none.
func (in *scanner) number() []byte {
	in.skipSpace()
	start := in.at
	in.accept('-')
	ok := in.accept('0') || in.acceptDigits()
	if ok && in.accept('.') {
		ok = in.acceptDigits()
	}
	if ok && (in.accept('e') || in.accept('E')) {
		_ = in.accept('+') || in.accept('-')
		ok = in.acceptDigits()
	}
	if !ok {
		return nil
	}
	return in.data[start:in.at]
}

// unescapedText returns a string that has no escapes.
func (in *scanner) unescapedText() (_ []byte, ok bool) {
	if !in.skip('"') {
		return nil, false
	}
	rest := in.data[in.at:]
	n := span(rest, notLiteral)
	in.at += n
	return rest[:n], in.accept('"')
}

func (in *scanner) text() (_ []byte, ok bool) {
	in.skipSpace()
	start := in.at
	if text, ok := in.unescapedText(); ok {
		return text, true
	}
	if !in.passClosingQuote() {
		return nil, false
	}
	text, err := jsontext.AppendUnquote(nil, in.data[start:in.at])
	return text, err == nil
}

func (in *scanner) passClosingQuote() bool {
	for ; in.at < len(in.data); in.at++ {
		if in.accept('"') {
			return true
		}
		in.accept('\\')
	}
	return false
}

// skipMember passes the value of an object's member. It only finds the end, and has jsontext judge the rest.
func (in *scanner) skipMember() bool {
	for start, depth := in.at, 0; in.at < len(in.data) && depth <= deepest; {
		b := in.peek()
		if depth == 0 && (b == ',' || b == '}') {
			return jsontext.Value(in.data[start:in.at]).IsValid()
		}
		switch in.at++; b {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			in.passClosingQuote()
		}
	}
	return false
}
