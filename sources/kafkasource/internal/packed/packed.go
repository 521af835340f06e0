// Package packed keeps a record in one allocation without pointers, which the collector need not scan.
// The layout is never stored.
package packed

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/eddy/eddy/kafka"
)

// A Record has all of a fetched record but its topic and partition. It never changes.
//
// The fixed part is followed by the key, the value and, if there are headers, their number, all
// their names as one field, and of each the length of its name and its value.
type Record []byte

const offsetAt, timestampAt, timestampTypeAt, fixedSize = 0, 8, 16, 17

var noTimestamp = time.Time{}.UnixMilli()

// New copies r.
func New(r *kafka.Record) Record { return Append(make([]byte, 0, Size(r)), r) }

// Size returns the length of r when it is packed.
func Size(r *kafka.Record) int {
	size := fixedSize + fieldSize(len(r.Key)) + fieldSize(len(r.Value))
	if len(r.Headers) > 0 {
		size += numberSize(len(r.Headers)) + fieldSize(namesSize(r.Headers))
	}
	for _, h := range r.Headers {
		size += numberSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	return size
}

func namesSize(headers []kafka.Header) (size int) {
	for _, h := range headers {
		size += len(h.Key)
	}
	return size
}

// Append appends r, packed, to b.
func Append(b []byte, r *kafka.Record) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(r.Offset))
	b = binary.LittleEndian.AppendUint64(b, uint64(r.Timestamp.UnixMilli()))
	b = append(b, byte(r.TimestampType))
	if b = appendField(appendField(b, r.Key), r.Value); len(r.Headers) == 0 {
		return b
	}
	b = appendNumber(appendNumber(b, len(r.Headers)), 1+namesSize(r.Headers))
	for _, h := range r.Headers {
		b = append(b, h.Key...)
	}
	for _, h := range r.Headers {
		b = appendField(appendNumber(b, len(h.Key)), h.Value)
	}
	return b
}

// Offset returns the record's offset.
func (p Record) Offset() int64 { return int64(binary.LittleEndian.Uint64(p[offsetAt:])) }

// Timestamp returns the record's timestamp, which is zero if it has none.
func (p Record) Timestamp() time.Time {
	if millis := int64(binary.LittleEndian.Uint64(p[timestampAt:])); millis != noTimestamp {
		return time.UnixMilli(millis)
	}
	return time.Time{}
}

// Unpack fills an empty record. Its list of headers is new, but all its bytes lie in p.
func (p Record) Unpack(r *kafka.Record) {
	r.Offset, r.Timestamp, r.TimestampType = p.Offset(), p.Timestamp(), kafka.TimestampType(p[timestampTypeAt])
	rest := []byte(p[fixedSize:])
	r.Key, rest = cutField(rest)
	if r.Value, rest = cutField(rest); len(rest) == 0 {
		return
	}
	count, rest := cutNumber(rest)
	joined, rest := cutField(rest)
	names := string(joined)
	r.Headers = make([]kafka.Header, count)
	for i := range r.Headers {
		var length int
		length, rest = cutNumber(rest)
		r.Headers[i].Key, names = names[:length], names[length:]
		r.Headers[i].Value, rest = cutField(rest)
	}
}

func numberSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendNumber(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

func cutNumber(b []byte) (n int, rest []byte) {
	number, size := binary.Uvarint(b)
	return int(number), b[size:]
}

// A field is its length plus one and then its bytes, or zero for Kafka's null.
func fieldSize(length int) int { return numberSize(1+length) + length }

func appendField(b, field []byte) []byte {
	if field == nil {
		return append(b, 0)
	}
	return append(appendNumber(b, 1+len(field)), field...)
}

func cutField(b []byte) (field, rest []byte) {
	n, rest := cutNumber(b)
	if n == 0 {
		return nil, rest
	}
	return rest[: n-1 : n-1], rest[n-1:]
}
