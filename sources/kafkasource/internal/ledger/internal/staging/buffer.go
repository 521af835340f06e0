// Package staging keeps the outputs of an exactly-once pipeline until their records
// can enter a transaction, and decides which can. Nothing here is safe for
// concurrent use.
package staging

import (
	"maps"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/tracker"
)

// A Buffer holds the staged work of one assignment of one partition. Its tracker
// counts a record as settled only once a transaction has committed it.
type Buffer struct {
	tracker *tracker.Tracker
	// slots has those that are not settled yet, but may lack the one that was used last, which is
	// recent. Most records settle before another is heard of, and so never enter the map.
	slots  map[int64]*slot
	recent *slot
	ready  []*slot // those that are settled
	bytes  int
	// noted is the offset up to which every commit must keep its notes, or
	// committed work would be done again.
	noted    int64
	refusals Refusals
	// spoiled is true once nothing more of it can be committed.
	spoiled    bool
	withheld   bool
	overflowed bool // in the plan that is being made
	uncommitted
	ticks map[string][]tick // by store
}

// A slot is one record.
type slot struct {
	buffer  *Buffer
	offset  int64
	outputs []*Output
	room    [2]*Output // for a change and a result
	bytes   int        // of the outputs whose first member it is
	shares  bool       // some output with another record
	mapped  bool       // in its buffer's slots
	failed  bool
	chosen  bool // by the latest plan
}

// An Output is a record to be written.
type Output struct {
	driver.Output

	step     string
	recovery bool
	// superseded is true of a change if the latest plan has a later one for its key.
	superseded bool
	seq        uint64
	members    []*slot
	single     [1]*slot
}

// NewOutput needs no buffer, and so none of its owner's locks.
func NewOutput(output *link.Output) *Output {
	o := &Output{Record: output.Record, step: output.Step, recovery: output.Recovery}
	o.members = o.single[:0]
	return o
}

// A Ref names a record of a buffer.
type Ref struct {
	Buffer *Buffer
	Offset int64
}

// Refusals are what the broker has refused, by the offset of the record behind it.
type Refusals map[int64][]refusal

type refusal struct {
	step    string
	minSize int
	err     error
}

// NewBuffer returns the buffer of a tracker that resumes from a commit.
func NewBuffer(records *tracker.Tracker, from offsets.Notes, refusals Refusals) *Buffer {
	s := &Buffer{tracker: records, slots: map[int64]*slot{}, refusals: Refusals{}}
	maps.Copy(s.refusals, refusals)
	if n := len(from.Done); n > 0 {
		s.noted = from.Done[n-1].To
	}
	return s
}

// Refusal returns the error with which the broker has refused such an output of the record at offset, or nil.
func (s *Buffer) Refusal(offset int64, o *Output) error {
	for _, r := range s.refusals[offset] {
		if r.step == o.step && driver.Size(&o.Record) >= r.minSize {
			return r.err
		}
	}
	return nil
}

// Stage keeps an output that was made from the given records. Outputs are written in order of seq.
func Stage(o *Output, seq uint64, from []Ref) {
	o.seq = seq
	for _, ref := range from {
		member := ref.Buffer.slot(ref.Offset)
		// A batch can hold several elements of one record.
		if n := len(member.outputs); n == 0 || member.outputs[n-1] != o {
			member.outputs, o.members = append(member.outputs, o), append(o.members, member)
		}
	}
	for _, member := range o.members {
		member.shares = member.shares || len(o.members) > 1
	}
	first, size := o.members[0], driver.Size(&o.Record)
	first.bytes, first.buffer.bytes = first.bytes+size, first.buffer.bytes+size
}

func (s *Buffer) slot(offset int64) *slot {
	if s.recent != nil && s.recent.offset == offset {
		return s.recent
	}
	if last := s.recent; last != nil && !last.mapped {
		s.slots[last.offset], last.mapped = last, true
	}
	found := s.slots[offset]
	if found == nil {
		found = &slot{buffer: s, offset: offset}
		found.outputs = found.room[:0]
	}
	s.recent = found
	return found
}

// Settle notes that a record will stage no more. Of one that failed, only the
// recovery outputs are written.
func (s *Buffer) Settle(offset int64, failed bool) {
	settled := s.slot(offset)
	settled.failed, s.recent = failed, nil
	if settled.mapped {
		delete(s.slots, offset)
	}
	s.ready = append(s.ready, settled)
}

// Bytes returns the size of the staged outputs.
func (s *Buffer) Bytes() int { return s.bytes }

// Withhold keeps its records out of transactions, or lets them in again.
func (s *Buffer) Withhold(withheld bool) { s.withheld = withheld }

// Close gives up all that is staged.
func (s *Buffer) Close() { s.spoiled = true }

// Spoiled reports whether the partition must be read again from its commit: an
// output was refused, or was made together with a record of a buffer that is gone.
func (s *Buffer) Spoiled() bool { return s.spoiled }

// Refusals returns what the buffer that replaces this one must know.
func (s *Buffer) Refusals() Refusals { return maps.Clone(s.refusals) }

// Refuse spoils the buffers of o's records, so that they run again, and has their
// step fail with err then. If o was too large, a smaller output may still pass.
func (o *Output) Refuse(err error, tooLarge bool) {
	r := refusal{step: o.step, err: err}
	if tooLarge {
		r.minSize = driver.Size(&o.Record)
	}
	for _, member := range o.members {
		s := member.buffer
		s.refusals[member.offset], s.spoiled = append(s.refusals[member.offset], r), true
	}
}
