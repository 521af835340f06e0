// Package keyed is the inside of keyed state: what a stateful step does with its rows, and what
// it asks of the source that keeps them.
package keyed

import (
	"context"
	"math"
	"time"

	"github.com/eddy/eddy/internal/statecache"
)

// Never is before every event time.
const Never = math.MinInt64

// A Row is what is stored under one key.
type Row struct {
	// Value is nil if the key has no state.
	Value []byte
	// Written is when Value was set, in Unix milliseconds.
	Written int64
	// WakeAt is in the store's time, or zero if the key has no timer. That time is Unix
	// milliseconds, or with a [Clock] the watermark's Unix nanoseconds.
	WakeAt int64
}

// IsEmpty reports whether there is nothing to store.
func (r Row) IsEmpty() bool { return r.Value == nil && r.WakeAt == 0 }

// A Layout is what must be known of a store to keep its rows.
type Layout struct {
	// Name is empty for an operator's store, until it is given that of its step.
	Name string
	// KeyType and Shape differ between steps that would misread each other's rows.
	KeyType, Shape string
	// Partitioned says that the records' keys are the store's, and Local that each key
	// occurs in one partition for another reason.
	Partitioned, Local bool
	// Expiry is zero if rows last for ever.
	Expiry time.Duration
	// Flushes says that the end of a finite input fires every timer, also on Kafka.
	Flushes bool
	// Clock is nil unless timers go by event time.
	Clock *Clock
	// KeyOfRow is nil if an element's key has one row, under that key.
	KeyOfRow func(row string) string
	// NewBudget is reached through [NewStore] alone, so that a program without a store links no cache.
	NewBudget func(bytes int, dir string) *statecache.Budget
}

// A Clock says how a store's watermark follows from those of the partitions before it.
type Clock struct {
	Lateness, IdleAfter time.Duration
	// Reach is how far beyond its time an element may set a timer.
	Reach time.Duration
	// Lag is how far the times of the results that are yet to come may be behind the watermark.
	Lag time.Duration
	// Retire, if set, deletes those of a step's inherited marks that a commit at offset no longer needs.
	Retire func(marks map[string]int64, step string, offset int64)
}

// KeyOf returns the key whose calls use a row.
func (l *Layout) KeyOf(row string) string {
	if l.KeyOfRow == nil {
		return row
	}
	return l.KeyOfRow(row)
}

// Due returns when a row's timer fires or, if it has none, when it expires. Zero means never.
func (l *Layout) Due(r Row) int64 {
	switch {
	case r.WakeAt != 0:
		return l.DueAt(r.WakeAt)
	case r.Value != nil && l.Expiry > 0:
		return r.Written + l.Expiry.Milliseconds()
	}
	return 0
}

// DueAt returns a time of the store on the scale of [Layout.Due], which is above zero.
func (l *Layout) DueAt(t int64) int64 {
	if l.Clock == nil {
		return t
	}
	return t>>2 + 1<<62
}

// Expired reports whether a row counts as deleted at a time in Unix milliseconds.
func (l *Layout) Expired(r Row, now int64) bool {
	due := l.Due(r)
	return r.WakeAt == 0 && due != 0 && due <= now
}

// A Program is what a stateful step does. Its functions keep nothing from one call to the next.
type Program[T, U any] struct {
	Layout
	Mistake error
	// Route runs where the element was read, and Element at the owner of its key.
	Route   func(Reading, T) (Routing, error)
	Element func(context.Context, *Call, T) ([]U, error)
	// Timer gets a row that is due, and must move or remove its timer. The call's key is the row's.
	Timer func(context.Context, *Call, Row) ([]U, error)
	// Describe returns the input of a timer's failure.
	Describe func(key string, row Row) any
}

// A Reading says where an element was read.
type Reading struct {
	Step string
	// Origin is good only for its String and WrittenAt methods, as it may be a lazy.Origin.
	Origin   any
	Position int64
	// Watermark is that of its partition before it, or Never.
	Watermark int64
	// Marks are those that its partition inherited, if it moves that partition's clock.
	Marks map[string]int64
}

// A Routing says where an element goes.
type Routing struct {
	Key string
	// Drop is true if it is done with.
	Drop bool
	// Extra is true unless it is the one element that observers count for its source record.
	Extra bool
	// The rest is for a store with a clock. Watermark is that of its partition after it.
	Stamp
	Watermark int64
}

// A Stamp goes with an element to the owner of its key.
type Stamp struct {
	Time int64
	// Closed is its partition's watermark if that makes it late, and otherwise Never. It fails
	// only at the owner, where that costs its record's other branches nothing.
	Closed int64
	// Settled is the time through which an earlier release has counted it, or Never.
	Settled int64
}

// A Call is one attempt's view of the rows of one key. Its changes are made together, if it succeeds.
type Call struct {
	Key string
	Stamp
	// Now is the store's time. Final is true if a timer fires because the input has ended.
	Now   int64
	Final bool
	// Load returns an empty row for one that has expired. It does not see the call's own changes.
	Load    func(row string) (Row, error)
	Changes []Change
}

// A Change replaces one row.
type Change struct {
	Key string
	Row Row
}

// Save adds a change.
func (c *Call) Save(key string, row Row) { c.Changes = append(c.Changes, Change{key, row}) }
