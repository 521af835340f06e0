package staging

import "slices"

// uncommitted is what the records and timers of a buffer have done with its partition's state,
// and no transaction has committed yet.
type uncommitted struct {
	// turns are in the order in which they began, and last holds each key's latest.
	turns  []*turn
	last   map[string]*turn
	timers map[int64]struct{}
}

// A turn is one record's or timer's use of a key's state. It commits only with or after the
// key's turn before, whose outcome it has seen.
type turn struct {
	key   string
	slot  *slot
	after *turn // nil if that is committed
	// change is the key's latest as of this turn, or nil if none was uncommitted.
	change *Output
	// followed is true unless it is its key's latest.
	followed bool
}

// Read begins the turn of the record at offset with a key, unless it has it. It returns the value
// of the key's last change, if that may be uncommitted.
func (s *Buffer) Read(offset int64, key string) (value []byte, changed bool) {
	t := s.last[key]
	if reader := s.slot(offset); t == nil || t.slot != reader {
		next := &turn{key: key, slot: reader, after: t}
		if t != nil {
			next.change, t.followed = t.change, true
		} else if s.last == nil {
			s.last = map[string]*turn{}
		}
		t, s.last[key], s.turns = next, next, append(s.turns, next)
	}
	if t.change == nil {
		return nil, false
	}
	return t.change.Record.Value, true
}

// Write stages changes of keys that the record at offset has read: all, or with an error none. They
// are written even if the record fails later.
func (s *Buffer) Write(offset int64, changes []*Output, seq uint64) error {
	for _, change := range changes {
		if err := s.Refusal(offset, change); err != nil {
			return err
		}
	}
	for _, change := range changes {
		change.recovery, s.last[string(change.Record.Key)].change = true, change
		Stage(change, seq, []Ref{{s, offset}})
	}
	return nil
}

// BeginTimer reports whether a timer may fire: it has not done so since the last commit of its
// position, and fewer than limit have.
func (s *Buffer) BeginTimer(position int64, limit int) bool {
	if _, begun := s.timers[position]; begun || len(s.timers) >= limit {
		return false
	}
	if s.timers == nil {
		s.timers = map[int64]struct{}{}
	}
	s.timers[position] = struct{}{}
	return true
}

// dropDependent leaves out the records that have seen the turn of one that is not chosen.
func (s *Buffer) dropDependent() (dropped bool) {
	for _, t := range s.turns {
		if t.slot.chosen && t.after != nil && !t.after.slot.chosen {
			t.slot.chosen, dropped = false, true
		}
	}
	return dropped
}

// supersede leaves of each key's chosen changes the last, and reports whether any turn is chosen.
func (s *Buffer) supersede() (chosen bool) {
	for _, t := range s.turns {
		if !t.slot.chosen {
			continue
		}
		if chosen = true; t.after != nil && t.after.change != nil {
			t.after.change.superseded = true
		}
		if t.change != nil {
			t.change.superseded = false
		}
	}
	return chosen
}

func (s *Buffer) forgetCommitted() {
	s.turns = slices.DeleteFunc(s.turns, func(t *turn) bool {
		if t.after != nil && t.after.slot.chosen {
			t.after = nil
		}
		if t.slot.chosen && !t.followed {
			delete(s.last, t.key)
		}
		return t.slot.chosen
	})
}
