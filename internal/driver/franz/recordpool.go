package franz

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A recordPool lends the client the slice into which it decodes a batch, and gets it back once
// each record is recycled. Keys and values are not pooled, so they outlast that. It is safe for concurrent use.
type recordPool struct {
	// byCapacity holds at i the slices that have room for 2^i records.
	byCapacity [bits.UintSize]sync.Pool
}

// GetRecords implements [kgo.PoolRecords]. Compaction can leave a batch with no record.
func (p *recordPool) GetRecords(n int) []kgo.Record {
	class := bits.Len(uint(max(n, 1) - 1))
	if spare, found := p.byCapacity[class].Get().(*[]kgo.Record); found {
		return *spare
	}
	return make([]kgo.Record, 1<<class)
}

// PutRecords implements [kgo.PoolRecords].
func (p *recordPool) PutRecords(records []kgo.Record) {
	// Those before the offset that was asked for are never recycled, and would keep their fetch alive.
	if records[0].Context != nil {
		clear(records)
	}
	p.byCapacity[bits.Len(uint(cap(records)))-1].Put(&records)
}
