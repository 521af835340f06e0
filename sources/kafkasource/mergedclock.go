package kafkasource

import (
	"cmp"
	"slices"
	"sync"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
	"github.com/eddy/eddy/sources/kafkasource/internal/watermark"
)

// A mergedClock is that of one partition of a store. It is safe for concurrent use.
type mergedClock struct {
	mu        sync.Mutex
	committed stores.Clocks
	// heard holds the clock records that have been read, and may not be part of committed, in order.
	heard   []heardClocks
	history watermark.History
}

type heardClocks struct {
	offset int64
	clocks []stores.Clock
}

func (c *mergedClock) load() stores.Clocks {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.committed
}

// store takes what this assignment has committed, or an earlier one.
func (c *mergedClock) store(committed stores.Clocks, inherited bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.committed = committed; inherited {
		c.heard = []heardClocks{{committed.AheadAt, committed.Ahead}}
	}
}

func (c *mergedClock) hear(offset int64, clocks []stores.Clock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, _ := slices.BinarySearchFunc(c.heard, offset, func(h heardClocks, offset int64) int { return cmp.Compare(h.offset, offset) })
	c.heard = slices.Insert(c.heard, i, heardClocks{offset, clocks})
}

// next returns what is to be stored with a commit that moves from one offset to another.
func (c *mergedClock) next(from, to int64, inputs []driver.TopicPartition) (merged stores.Clocks, changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = slices.DeleteFunc(c.heard, func(h heardClocks) bool { return h.offset < from })
	var passed, ahead []stores.Clock
	var aheadAt int64
	for _, h := range c.heard {
		if h.offset < to {
			passed = append(passed, h.clocks...)
		} else {
			ahead, aheadAt = append(ahead, h.clocks...), h.offset
		}
	}
	merged = c.history.Merge(c.committed, passed, inputs)
	merged.Ahead, merged.AheadAt = watermark.Latest(ahead), aheadAt
	return merged, len(passed) > 0 || aheadAt != c.committed.AheadAt
}

// closesAt returns the watermark for a partition whose input has ended, unless it has that already.
func (p *statePartition) closesAt() (int64, bool) {
	if p.store.clock == nil || !p.flushing.Load() {
		return 0, false
	}
	known := p.clock.load()
	end := watermark.AtTheEnd(known, p.store.clock.Clock)
	return end, end > known.Watermark
}

// mergeClocks appends to a proposal the merged clocks that its commits change, and reports whether a
// watermark moves. The partitions must have been counted since it was made, or a watermark could pass
// the records of one that was just added.
func (m *membership) mergeClocks(proposal *ledger.Proposal, partitions map[string]int) (moved bool) {
	for id, commit := range proposal.Commits {
		a := m.assignments[id]
		if a == nil || a.state == nil || a.state.store.clock == nil || a.state.restoring() {
			continue
		}
		p := a.state
		merged, changed := p.clock.next(a.ledger.Committed(), commit.Offset, p.store.clock.inputs(partitions))
		if end, closes := p.closesAt(); closes {
			merged.Watermark, changed = max(merged.Watermark, end), true
		}
		if changed {
			record := kafka.Record{Topic: p.changelog.Topic, Partition: id.Partition, Key: []byte(stores.ClockKey), Value: merged.Encode()}
			proposal.Outputs = append(proposal.Outputs, &driver.Output{Record: record})
			moved = moved || merged.Watermark > p.clock.load().Watermark
		}
	}
	return moved
}
