package stores

import (
	"encoding/binary"
	"time"

	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/kafka"
)

// A shuffle record's second byte says what follows.
const (
	hasOrigin = 1 << iota
	hasStamp
	onlyClocks
	isExtra
)

// A Shuffled is the value of a shuffle record. It has an element, whose key is the record's, or clocks.
type Shuffled struct {
	Element []byte
	// Stamp is zero unless the store has a clock.
	Stamp keyed.Stamp
	// Origin is nil for an element that has none. Its Group is not stored.
	Origin *kafka.Record
	// Extra is true unless it is the one element that observers count for its origin.
	Extra bool

	Clocks []Clock
}

// Encode returns bytes of their own.
func (s Shuffled) Encode() []byte {
	if s.Clocks != nil {
		return appendClocks([]byte{version, onlyClocks}, s.Clocks)
	}
	size := 64 + len(s.Element)
	if o := s.Origin; o != nil {
		size += len(o.Topic) + len(o.Key) + len(o.Value)
	}
	b := appendBytes(append(make([]byte, 0, size), version, 0), s.Element)
	if s.Stamp != (keyed.Stamp{}) {
		b[1] |= hasStamp
		// Never, which the last two usually are, wraps round to one byte.
		for _, n := range [...]int64{s.Stamp.Time, s.Stamp.Closed + keyed.Never, s.Stamp.Settled + keyed.Never} {
			b = binary.AppendVarint(b, n)
		}
	}
	if s.Extra {
		b[1] |= isExtra
	}
	if s.Origin != nil {
		b[1] |= hasOrigin
		b = appendOrigin(b, s.Origin)
	}
	return b
}

func appendOrigin(b []byte, o *kafka.Record) []byte {
	timestamp := int64(-1)
	if !o.Timestamp.IsZero() {
		timestamp = o.Timestamp.UnixMilli()
	}
	b = appendString(b, o.Topic)
	for _, n := range [...]int64{int64(o.Partition), o.Offset, timestamp, int64(o.TimestampType), int64(o.Delivery), int64(o.EarlierAttempts), int64(len(o.Headers))} {
		b = binary.AppendVarint(b, n)
	}
	for _, h := range o.Headers {
		b = appendBytes(appendString(b, h.Key), h.Value)
	}
	return appendBytes(appendBytes(b, o.Key), o.Value)
}

// DecodeShuffled returns bytes that lie in value.
func DecodeShuffled(value []byte) (Shuffled, error) {
	s, origin, err := SplitShuffled(value)
	if origin != nil {
		s.Origin = new(origin.Decode())
	}
	return s, err
}

// SplitShuffled is [DecodeShuffled], but only checks the origin, and returns it apart. That is nil if there is none.
func SplitShuffled(value []byte) (s Shuffled, origin EncodedOrigin, _ error) {
	r := reader{rest: value}
	v, flags := r.byte(), r.byte()
	if v > version {
		return s, nil, errVersion("a shuffle record", int(v))
	}
	if flags == onlyClocks {
		s.Clocks = r.clocks()
	} else {
		s.Element, s.Extra = r.bytes(), flags&isExtra != 0
	}
	if flags&hasStamp != 0 {
		s.Stamp = keyed.Stamp{Time: r.int(), Closed: r.int() + keyed.Never, Settled: r.int() + keyed.Never}
	}
	if flags&hasOrigin != 0 {
		origin = r.rest
		r.skipOrigin()
	}
	if v != version || flags != onlyClocks && flags&^(hasOrigin|hasStamp|isExtra) != 0 || !r.finished() || s.Element == nil && s.Clocks == nil {
		return Shuffled{}, nil, errForeign("a shuffle record")
	}
	return s, origin, nil
}

func (r *reader) skipOrigin() {
	const numbers = 6 // between the topic and the count of headers
	r.bytes()
	for range numbers {
		r.int()
	}
	for n := r.int(); n > 0 && !r.broken; n-- {
		r.bytes()
		r.bytes()
	}
	r.bytes()
	r.bytes()
}

// An EncodedOrigin is the part of a shuffle record's value that holds its origin.
type EncodedOrigin []byte

// Decode returns bytes that lie in e.
func (e EncodedOrigin) Decode() kafka.Record {
	r := reader{rest: e}
	o := kafka.Record{Topic: string(r.bytes()), Partition: int32(r.int()), Offset: r.int()}
	if timestamp := r.int(); timestamp != -1 {
		o.Timestamp = time.UnixMilli(timestamp)
	}
	o.TimestampType, o.Delivery, o.EarlierAttempts = kafka.TimestampType(r.int()), int(r.int()), int(r.int())
	for n := r.int(); n > 0 && !r.broken; n-- {
		o.Headers = append(o.Headers, kafka.Header{Key: string(r.bytes()), Value: r.bytes()})
	}
	o.Key, o.Value = r.bytes(), r.bytes()
	return o
}
