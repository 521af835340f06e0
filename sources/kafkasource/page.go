package kafkasource

import (
	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/packed"
)

// pageSize has room for a burst of small records. A larger record gets a page of its own.
const pageSize = 64 << 10

// A page holds up to a burst of records that wait for the dispatcher, packed side by side, so
// that the collector need not visit each. It is filled, then emptied, then reset.
type page struct {
	bytes       []byte
	entries     []pageEntry
	assignments []*assignment // that the entries refer to
	kept        []clientBytes // of the entries that have them

	// These count what has been taken.
	bytesTaken, entriesTaken, keptTaken int
}

type pageEntry struct {
	key        flow.Key
	size       int32
	assignment uint16
	kept       bool
}

// An arrival is a record that was admitted, as the dispatcher takes it.
type arrival struct {
	origin
	key  flow.Key
	kept clientBytes
}

// clientBytes are the client's copies of a key and a value, which the steps can have. They are
// nil if it only lent them.
type clientBytes struct{ key, value []byte }

// own gives a record that was unpacked bytes of its own.
func (b *clientBytes) own(r *kafka.Record) {
	if b.key == nil && b.value == nil {
		driver.CopyBytes(r)
		return
	}
	if r.Key, r.Value = nil, nil; len(r.Headers) > 0 {
		driver.CopyBytes(r)
	}
	r.Key, r.Value = b.key, b.value
}

func newPage(size int) *page { return &page{bytes: make([]byte, 0, size)} }

func (p *page) fits(size int) bool {
	return len(p.entries) < burst && len(p.bytes)+size <= cap(p.bytes)
}

// add takes a record that fits. Unless its bytes are borrowed, the steps will get them.
func (p *page) add(a *assignment, r *kafka.Record, key flow.Key, borrowed bool) {
	if n := len(p.assignments); n == 0 || p.assignments[n-1] != a {
		p.assignments = append(p.assignments, a)
	}
	if !borrowed {
		p.kept = append(p.kept, clientBytes{r.Key, r.Value})
	}
	before := len(p.bytes)
	p.bytes = packed.Append(p.bytes, r)
	p.entries = append(p.entries, pageEntry{key, int32(len(p.bytes) - before), uint16(len(p.assignments) - 1), !borrowed})
}

// take fills next with the oldest record, whose origin then has bytes of its own. It reports false if none is left.
func (p *page) take(next *arrival) bool {
	if p.entriesTaken == len(p.entries) {
		return false
	}
	e := p.entries[p.entriesTaken]
	record := p.bytes[p.bytesTaken:][:e.size]
	if p.entriesTaken, p.bytesTaken = p.entriesTaken+1, p.bytesTaken+len(record); p.reusable() {
		own := make([]byte, len(record))
		copy(own, record)
		record = own
	}
	if *next = (arrival{origin: origin{p.assignments[e.assignment], record}, key: e.key}); e.kept {
		next.kept = p.kept[p.keptTaken]
		p.keptTaken++
	}
	return true
}

func (p *page) reusable() bool { return cap(p.bytes) == pageSize }

func (p *page) reset() {
	clear(p.assignments)
	clear(p.kept)
	*p = page{bytes: p.bytes[:0], entries: p.entries[:0], assignments: p.assignments[:0], kept: p.kept[:0]}
}
