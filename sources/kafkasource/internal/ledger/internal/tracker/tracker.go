// Package tracker works out what a partition may commit. Nothing here is safe for concurrent use.
package tracker

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/eddy/eddy/internal/wire/offsets"
)

// A Tracker follows one partition's records from reading to settling. Its memory
// follows the records that are unsettled, not the distance that they span.
//
// An offset that it does not hold counts as done, whether it was settled or never
// existed, as with compaction and transaction markers.
type Tracker struct {
	// held are the unsettled records, and the settled ones not yet swept or
	// waiting for an earlier record with their key. Offsets ascend.
	held    []entry
	room    []entry            // the array that held lies in
	aliases map[int64][]uint64 // further keys of held records
	pins    map[int64]int
	// inherited is what the last owner finished at or beyond next.
	inherited []offsets.Range
	next      int64
	backlogs  map[uint64]*Backlog
	unread    offsets.Digest // of the backlogs' records that are left in the log

	unsettled, bytes int
	waiting          int // settled but kept by the last sweep
	unswept          int // settled since
	// These are the parts of the above that belong to backlogs.
	aside, asideBytes, asideWaiting int
}

type entry struct {
	offset  int64
	key     uint64
	since   int64 // Unix milliseconds
	bytes   int32
	settled bool
	aside   bool // it counts towards its key's backlog
}

// New returns a tracker that resumes from a commit, whose base may be Unknown.
func New(from offsets.Notes) *Tracker {
	t := &Tracker{next: from.Base, inherited: from.Done, aliases: map[int64][]uint64{}, pins: map[int64]int{}, backlogs: map[uint64]*Backlog{}}
	if t.unread = from.Digest; len(from.Backlogs) == 0 {
		t.unread = offsets.Digest{Known: true}
	}
	for _, b := range from.Backlogs {
		t.backlogs[b.Key] = &Backlog{Next: b.From, Last: from.End() - 1, Unread: b.Records, exact: b.Exact}
	}
	return t
}

var copies = sync.Pool{New: func() any { return new(Tracker) }}

// Clone returns a copy in which records can be settled, until its memory is released for the next.
func (t *Tracker) Clone() (clone *Tracker, release func()) {
	clone, _ = copies.Get().(*Tracker)
	room := clone.room[:0]
	room = append(room, t.held...)
	*clone = *t
	clone.held, clone.room, clone.aliases, clone.pins = room, room, maps.Clone(t.aliases), maps.Clone(t.pins)
	clone.backlogs = make(map[uint64]*Backlog, len(t.backlogs))
	for key, b := range t.backlogs {
		clone.backlogs[key] = new(*b)
	}
	return clone, func() { copies.Put(clone) }
}

// Next returns the offset after the last one read, or Unknown.
func (t *Tracker) Next() int64 { return t.next }

// Track takes a record that was read, at Next or beyond. It reports false if an
// earlier owner finished the record. A key of zero means none.
func (t *Tracker) Track(offset int64, key uint64, bytes int, since time.Time) bool {
	t.Advance(offset)
	finished := len(t.inherited) > 0 && t.inherited[0].From <= offset
	t.Advance(offset + 1)
	if finished {
		return false
	}
	if len(t.held) == cap(t.held) {
		t.makeRoom()
	}
	t.held = append(t.held, entry{offset: offset, key: key, bytes: int32(bytes), since: since.UnixMilli()})
	t.unsettled++
	t.bytes += bytes
	return true
}

// makeRoom moves held, which creeps to the end of its array as records settle, to the
// start of one with room to spare. The old one serves unless it is far too long.
func (t *Tracker) makeRoom() {
	const small = 2048
	if n := len(t.held); len(t.room) <= n+n/4 || len(t.room) > max(small, 16*n) {
		t.room = make([]entry, max(16, n+n/2))
	}
	t.held = t.room[:copy(t.room, t.held)]
}

// Advance notes that there is nothing more to process before offset.
func (t *Tracker) Advance(offset int64) {
	t.next = max(t.next, offset)
	for len(t.inherited) > 0 && t.inherited[0].To <= t.next {
		t.inherited = t.inherited[1:]
	}
}

// Disinherit drops the inherited notes if they reach beyond the log's end, as
// those of another log would, and reports whether it did.
func (t *Tracker) Disinherit(logEnd int64) bool {
	if n := len(t.inherited); n == 0 || t.inherited[n-1].To <= logEnd {
		return false
	}
	t.inherited = nil
	t.limitBacklogs()
	return true
}

// Inherits reports whether inherited notes lie ahead.
func (t *Tracker) Inherits() bool { return len(t.inherited) > 0 }

func (t *Tracker) find(offset int64) *entry {
	if len(t.held) == 0 {
		return nil
	}
	// In a log without gaps, and before a sweep, the offset gives the index.
	if i := offset - t.held[0].offset; i >= 0 && i < int64(len(t.held)) && t.held[i].offset == offset {
		return &t.held[i]
	}
	i, found := slices.BinarySearchFunc(t.held, offset, func(e entry, offset int64) int { return cmp.Compare(e.offset, offset) })
	if !found {
		return nil
	}
	return &t.held[i]
}

// Holds reports whether the record would be read again after a commit of the last Notes.
func (t *Tracker) Holds(offset int64) bool { return t.find(offset) != nil }

// Alias gives an unsettled record one more key.
func (t *Tracker) Alias(offset int64, key uint64) {
	if keys := t.aliases[offset]; t.Holds(offset) && !slices.Contains(keys, key) {
		t.aliases[offset] = append(slices.Clip(keys), key)
	}
}

// Settle marks a record as done.
func (t *Tracker) Settle(offset int64) {
	e := t.find(offset)
	if e == nil || e.settled {
		return
	}
	e.settled = true
	t.unsettled--
	t.bytes -= int(e.bytes)
	if t.unswept++; e.aside {
		t.count(e, -1)
	}

	for len(t.held) > 0 && t.held[0].settled {
		if len(t.aliases) > 0 {
			delete(t.aliases, t.held[0].offset)
		}
		t.held = t.held[1:]
	}
	settled := len(t.held) - t.unsettled
	t.waiting = min(t.waiting, settled)
	// Sweeping once half the entries are new garbage costs O(1) for each record.
	if settled-t.waiting > max(64, len(t.held)/2) {
		t.Sweep()
	}
}

// Forget settles a record for good: no alias that an earlier record gets later holds it back.
func (t *Tracker) Forget(offset int64) {
	if e := t.find(offset); e != nil {
		if e.aside && !e.settled {
			t.count(e, -1)
		}
		e.key, e.aside = 0, false
		delete(t.aliases, offset)
		t.Settle(offset)
	}
}

// Sweep forgets the settled records that no earlier record with their key holds
// back. The others must be read again after a crash, or their key would end on an
// older record.
func (t *Tracker) Sweep() {
	if t.unswept == 0 {
		return
	}
	t.unswept, t.asideWaiting = 0, 0
	last := len(t.held) - 1
	for last >= 0 && !t.held[last].settled {
		last--
	}
	open := map[uint64]struct{}{}
	isOpen := func(key uint64) bool { _, ok := open[key]; return ok }
	kept := t.held[:0]
	for _, e := range t.held[:last+1] {
		aliases := t.aliases[e.offset]
		if e.settled && !isOpen(e.key) && !slices.ContainsFunc(aliases, isOpen) {
			delete(t.aliases, e.offset)
			continue
		}
		if kept = append(kept, e); e.settled && e.aside {
			t.asideWaiting++
		}
		if e.key != 0 {
			open[e.key] = struct{}{}
		}
		for _, key := range aliases {
			open[key] = struct{}{}
		}
	}
	t.held = append(kept, t.held[last+1:]...)
	t.waiting = len(t.held) - t.unsettled
}

// Pin keeps the commit at or before a held offset, and the notes short of it.
func (t *Tracker) Pin(offset int64) { t.pins[offset]++ }

// Unpin undoes one Pin.
func (t *Tracker) Unpin(offset int64) {
	if t.pins[offset]--; t.pins[offset] <= 0 {
		delete(t.pins, offset)
	}
}

// Pinned reports whether there is a pin.
func (t *Tracker) Pinned() bool { return len(t.pins) > 0 }

// Unsettled returns how many records are unsettled.
func (t *Tracker) Unsettled() int { return t.unsettled }

// Load returns what the partition owes in credit: the unsettled records and, as
// of the last sweep, those that wait for one. It leaves out those of backlogs.
func (t *Tracker) Load() (records, bytes int) {
	return t.unsettled - t.aside + max(0, t.waiting-t.asideWaiting), t.bytes - t.asideBytes
}

// Oldest returns the oldest unsettled record, or Unknown.
func (t *Tracker) Oldest() (offset int64, since time.Time) {
	if len(t.held) == 0 {
		return offsets.Unknown, time.Time{}
	}
	return t.held[0].offset, time.UnixMilli(t.held[0].since)
}

// Base returns the offset to commit, or Unknown.
func (t *Tracker) Base() int64 {
	base := t.next
	if len(t.held) > 0 {
		base = t.held[0].offset
	}
	for pin := range t.pins {
		base = min(base, pin)
	}
	for _, b := range t.backlogs {
		if b.Pending() {
			base = min(base, b.Next)
		}
	}
	return base
}

// Notes returns what to commit, without marks.
func (t *Tracker) Notes() offsets.Notes {
	t.Sweep()
	notes := offsets.Notes{Base: t.Base()}
	horizon := int64(math.MaxInt64)
	for pin := range t.pins {
		horizon = min(horizon, pin)
	}
	done := func(from, to int64) {
		to = min(to, horizon)
		if n := len(notes.Done); from < to && n > 0 && notes.Done[n-1].To == from {
			notes.Done[n-1].To = to
		} else if from < to {
			notes.Done = append(notes.Done, offsets.Range{From: from, To: to})
		}
	}
	from := notes.Base
	for _, e := range t.held {
		if t.backlogs[e.key] == nil {
			done(from, e.offset)
			from = e.offset + 1
		}
	}
	done(from, t.next)
	if notes.Backlogs = t.notedBacklogs(); len(notes.Backlogs) > 0 && len(t.pins) == 0 {
		notes.Digest = t.notedDigest()
	}
	for _, r := range t.inherited {
		done(max(r.From, t.next), r.To)
	}
	return notes
}
