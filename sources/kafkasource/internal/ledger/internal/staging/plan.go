package staging

import (
	"cmp"
	"slices"

	"github.com/eddy/eddy/internal/wire/offsets"
)

// slack is kept free in the notes, so that the commit can always move on even
// though its offset gains digits.
const slack = 32

// A Release is the content of one transaction.
type Release struct {
	// Notes holds the commit of each buffer given to Plan. They must be written whole:
	// they pass the limit only to vouch for records that are committed already.
	Notes []offsets.Notes
	// Overflowed is true of each buffer with records that were left out for want of room in the notes.
	Overflowed []bool
	// Changes is true of each buffer whose state the release has used. Its commit must be in the
	// transaction even if it stays the same, since that is what fences an earlier owner.
	Changes []bool
	// Clocks holds, for each buffer, the watermarks that the release moves.
	Clocks []map[string]int64

	buffers []*Buffer
	chosen  []*slot
}

// Plan chooses as many settled records as a commit can vouch for. It leaves out one
// that follows an unsettled record with its key, one that notes of limit bytes have
// no room for, and one that shares an output with, or read the state of, a record that is left out.
//
// A plan is void once another is made.
func Plan(buffers []*Buffer, limit int) Release {
	r := Release{Notes: make([]offsets.Notes, len(buffers)), Overflowed: make([]bool, len(buffers)), Changes: make([]bool, len(buffers)), buffers: buffers}
	// A record that shares an output with one that will run again must run again too.
	// All buffers start over together: were they to take turns, each would leave batches
	// in the pipeline that spoil the next one's replacement.
	orphaned := sharesWith(func(other *slot) bool { return other.buffer.spoiled })
	startOver := slices.ContainsFunc(buffers, func(s *Buffer) bool { return !s.spoiled && slices.ContainsFunc(s.ready, orphaned) })
	for _, s := range buffers {
		s.spoiled = s.spoiled || startOver
		for _, ready := range s.ready {
			ready.chosen = !s.spoiled && !s.withheld
		}
	}
	for narrowed := true; narrowed; {
		narrowed = false
		for i, s := range buffers {
			narrowed = s.dropPartial() || narrowed
			narrowed = s.dropDependent() || narrowed
			var fits bool
			r.Notes[i], fits = s.propose(limit)
			narrowed = narrowed || !fits
		}
	}

	for i, s := range buffers {
		r.Overflowed[i], s.overflowed = s.overflowed, false
		r.Changes[i], r.Clocks = s.supersede(), append(r.Clocks, s.clocksAfter(chosenTicks))
		r.chosen = slices.Grow(r.chosen, len(s.ready))
		for _, ready := range s.ready {
			if ready.chosen {
				r.chosen = append(r.chosen, ready)
			}
		}
	}
	return r
}

// IsEmpty reports whether it has no record or timer.
func (r Release) IsEmpty() bool { return len(r.chosen) == 0 }

// Outputs returns what is to be written, in the order in which it was staged. Only a plan changes
// what it reads, so it may run beside any other call.
func (r Release) Outputs() []*Output {
	// The numbers are copied, as the sort would otherwise miss the cache at each comparison.
	type numbered struct {
		seq    uint64
		output *Output
	}
	wanted := make([]numbered, 0, len(r.chosen))
	for _, chosen := range r.chosen {
		for _, o := range chosen.outputs {
			if o.members[0] == chosen && o.wanted() {
				wanted = append(wanted, numbered{o.seq, o})
			}
		}
	}
	slices.SortFunc(wanted, func(a, b numbered) int { return cmp.Compare(a.seq, b.seq) })
	outputs := make([]*Output, len(wanted))
	for i, each := range wanted {
		outputs[i] = each.output
	}
	return outputs
}

// sharesWith returns a test of whether a record shares an output with one that matches.
// It looks at each output once.
func sharesWith(matches func(*slot) bool) func(*slot) bool {
	known := map[*Output]bool{}
	return func(s *slot) bool {
		return s.shares && slices.ContainsFunc(s.outputs, func(o *Output) bool {
			shares, seen := known[o]
			if !seen && len(o.members) > 1 {
				shares = slices.ContainsFunc(o.members, matches)
				known[o] = shares
			}
			return shares
		})
	}
}

func (o *Output) wanted() bool {
	if o.superseded {
		return false
	}
	return o.recovery || slices.ContainsFunc(o.members, func(member *slot) bool { return !member.failed })
}

// dropPartial leaves out the records that share an output with one that is not chosen.
func (s *Buffer) dropPartial() (dropped bool) {
	partial := sharesWith(func(other *slot) bool { return !other.chosen })
	for _, ready := range s.ready {
		if ready.chosen && partial(ready) {
			ready.chosen, dropped = false, true
		}
	}
	return dropped
}

// propose returns the commit for the chosen records. If it cannot vouch for all of
// them, it leaves some out and reports false.
func (s *Buffer) propose(limit int) (_ offsets.Notes, fits bool) {
	after, release := s.tracker.Clone()
	defer release()
	for _, ready := range s.ready {
		if ready.chosen {
			after.Settle(ready.offset)
		}
	}
	notes := after.Notes()

	fits = true
	needed := s.noted
	var beyond []*slot // the chosen records that rely on the notes
	for _, ready := range s.ready {
		switch {
		case !ready.chosen || ready.offset < notes.Base:
		case after.Holds(ready.offset):
			ready.chosen, fits = false, false
		default:
			beyond, needed = append(beyond, ready), max(needed, ready.offset+1)
		}
	}
	if len(notes.Backlogs) > 0 && notes.Fit(limit-slack) {
		return notes, fits
	}
	// Later ranges are mere gaps in the log, or records that are set aside.
	if i := slices.IndexFunc(notes.Done, func(r offsets.Range) bool { return r.From >= needed }); i >= 0 {
		notes.Done, notes.Digest = notes.Done[:i], offsets.Digest{}
	}
	if !fits || len(beyond) == 0 || notes.Fit(limit-slack) {
		return notes, fits
	}
	s.overflowed = true
	slices.SortFunc(beyond, func(a, b *slot) int { return cmp.Compare(a.offset, b.offset) })
	for _, left := range beyond[len(beyond)/2:] {
		left.chosen = false
	}
	return notes, false
}

// CanSetAside reports whether notes of limit bytes could name those keys too, beside what they
// must keep of the records that are committed already.
func (s *Buffer) CanSetAside(keys []uint64, limit int) bool {
	after, release := s.tracker.Clone()
	defer release()
	after.SetAside(keys)
	notes := after.Notes()
	notes.Done = slices.DeleteFunc(notes.Done, func(r offsets.Range) bool { return r.From >= s.noted })
	return notes.Fit(limit - slack)
}

// Committed settles the release's records in their trackers, and forgets their outputs.
func (r Release) Committed() {
	for _, s := range r.buffers {
		s.forgetCommitted()
		s.forgetTicks()
		s.ready = slices.DeleteFunc(s.ready, func(ready *slot) bool {
			if !ready.chosen {
				return false
			}
			s.tracker.Forget(ready.offset)
			s.noted = max(s.noted, ready.offset+1)
			delete(s.refusals, ready.offset)
			delete(s.timers, ready.offset)
			s.bytes -= ready.bytes
			return true
		})
	}
}
