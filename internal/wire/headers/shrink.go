package headers

import (
	"encoding/binary"
	"slices"

	"github.com/eddy/eddy/kafka"
)

// batchOverhead is the size of a record batch's own header.
const batchOverhead = 61

// Size returns the bytes that r takes alone in an uncompressed batch, which is
// what a topic's max.message.bytes limits.
func Size(r kafka.Record) int {
	const attributesAndDeltas = 3
	n := attributesAndDeltas + prefixed(len(r.Key)) + prefixed(len(r.Value)) + varintSize(len(r.Headers))
	for _, h := range r.Headers {
		n += prefixed(len(h.Key)) + prefixed(len(h.Value))
	}
	return batchOverhead + prefixed(n)
}

// SizeAmongOthers returns the most that a record of that [Size] adds to a batch, wherever it stands.
func SizeAmongOthers(size int) int {
	// Its offset and timestamp are differences from the first record's, and can lengthen its length too.
	const growth = (binary.MaxVarintLen32 - 1) + (binary.MaxVarintLen64 - 1) + 1
	return size - batchOverhead + growth
}

func prefixed(n int) int { return varintSize(n) + n }

func varintSize(n int) int {
	var buf [binary.MaxVarintLen64]byte
	return binary.PutVarint(buf[:], int64(n))
}

// Fit returns r's headers, shrunk as little as lets r fit in limit bytes. If it
// cannot fit, Fit returns the smallest headers and false.
func Fit(r kafka.Record, limit int) ([]kafka.Header, bool) {
	for Size(r) > limit {
		var shrunk bool
		if r.Headers, shrunk = Shrink(r.Headers); !shrunk {
			return r.Headers, false
		}
	}
	return r.Headers, true
}

// Shrink gives up the least useful diagnostics left in hs, or returns false if
// there are none. It never touches a user's headers, the first origin, the
// error's class, or a retry chain's state.
func Shrink(hs []kafka.Header) ([]kafka.Header, bool) {
	size := Size(kafka.Record{Headers: hs})
	for _, shrink := range shrinkSteps {
		if smaller := shrink(slices.Clone(hs)); Size(kafka.Record{Headers: smaller}) < size {
			return smaller, true
		}
	}
	return hs, false
}

// shrinkSteps may change the list that they are given.
var shrinkSteps = []func([]kafka.Header) []kafka.Header{
	shorten(stack, 1024), drop(stack), shorten(message, 256), dropHops, drop(message), drop(causeClass),
}

func shorten(f field, limit int) func([]kafka.Header) []kafka.Header {
	return func(hs []kafka.Header) []kafka.Header {
		for i, h := range hs {
			if isOurs(h) && meanings[h.Key].field == f && len(h.Value) > limit {
				hs[i].Value = capText(string(h.Value), limit)
			}
		}
		return hs
	}
}

func drop(f field) func([]kafka.Header) []kafka.Header {
	return func(hs []kafka.Header) []kafka.Header {
		return slices.DeleteFunc(hs, func(h kafka.Header) bool { return isOurs(h) && meanings[h.Key].field == f })
	}
}

// dropHops keeps the first origin of each dialect.
func dropHops(hs []kafka.Header) []kafka.Header {
	var seen [dialects]bool
	kept, inHop := hs[:0], false
	for _, h := range hs {
		m := meanings[h.Key]
		if m.ours() && m.field == topic {
			inHop, seen[m.dialect] = seen[m.dialect], true
		}
		if !inHop || !m.ours() || !m.field.isOrigin() {
			kept = append(kept, h)
		}
	}
	return kept
}
