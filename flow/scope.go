package flow

import (
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/lazy"
)

// A Scope ties an element to the source record it came from, and to its key.
//
// An [Operator] is lent the scope for the length of the call that brings the
// element. To use it later it calls Hold, and at last Release or Abandon, once
// for each Hold. A record is settled when the last hold on it is released.
type Scope struct {
	rec *record
	key Key
}

// Hold keeps the record unsettled until Release or Abandon, and returns s.
func (s Scope) Hold() Scope {
	s.rec.mark(flagKept)
	s.rec.holds.Add(1)
	return s
}

// Release ends a hold whose work is done.
func (s Scope) Release() {
	r := s.rec
	if r.holds.Add(-1) != -1 {
		return
	}
	outcome := Outcome{Settled: !r.has(flagAbandoned), Failed: r.has(flagFailed), Filtered: r.has(flagFiltered)}
	p := r.partition
	fromSource := p != nil && !r.has(flagPin)
	if fromSource && p.ended != nil && r.endsVisibly(outcome) {
		p.ended(outcome)
	}
	if a := r.annex.Load(); a != nil && a.finish != nil {
		a.finish(outcome)
	}
	if fromSource && p.ledger.Settle != nil {
		p.ledger.Settle(r.position, outcome)
	}
}

// Abandon ends a hold whose work will not be done, because [Scope.Revoked]. The
// record stays uncommitted, and nothing is committed past it.
func (s Scope) Abandon() {
	s.rec.mark(flagAbandoned)
	s.Release()
}

// Revoked reports whether the run is stopping or the record's partition is
// being taken away. Of a joined scope, that must be true of every member.
func (s Scope) Revoked() bool {
	if j := s.rec.joined(); j != nil {
		return !slices.ContainsFunc(j.partitions, func(p *Partition) bool { return !p.Revoked() })
	}
	return s.rec.partition.Revoked()
}

// expired reports whether the grace that followed a revocation is over.
func (s Scope) expired() bool { return s.rec.ctx().Err() != nil }

// Key returns the key by which stages keep the element in order.
func (s Scope) Key() Key { return s.key }

// WithKey returns the same scope under another key. It adds no hold.
func (s Scope) WithKey(key Key) Scope {
	if key != 0 && key != s.key {
		for member := range s.Members() {
			if rekey := member.rec.partition.ledger.Rekey; rekey != nil {
				rekey(member.rec.position, key)
			}
		}
	}
	return Scope{s.rec, key}
}

// Partition returns the record's partition, or nil for a joined scope.
func (s Scope) Partition() *Partition { return s.rec.partition }

// Position returns the record's place in its partition, or 0 for a joined scope.
func (s Scope) Position() int64 { return s.rec.position }

// Origin returns the record as its source read it, which must not be changed.
// It is nil for a joined or pinned scope.
func (s Scope) Origin() any {
	if unbuilt, ok := s.rec.origin.(lazy.Origin); ok {
		return unbuilt.Box(lazy.Token{})
	}
	return s.described()
}

// OriginAs returns the origin if it is an O. It spares the allocation that Origin may need.
func (s Scope) OriginAs[O any]() (origin O, ok bool) {
	if unbuilt, ok := s.rec.origin.(lazy.OriginOf[O]); ok {
		return unbuilt.Get(lazy.Token{}), true
	}
	origin, ok = s.Origin().(O)
	return origin, ok
}

// described returns the origin, or the [lazy.Origin] that stands for it.
func (s Scope) described() any {
	if element, ok := s.rec.origin.(ownOrigin); ok {
		return element.boxed()
	}
	return s.rec.origin
}

// Members yields the scopes that s was joined from, or s itself.
func (s Scope) Members() iter.Seq[Scope] {
	return func(yield func(Scope) bool) {
		if s.rec.joined() == nil {
			yield(s)
			return
		}
		for _, member := range s.rec.joined().members {
			if !yield(member.Scope) {
				return
			}
		}
	}
}

// String names the record by partition and position, such as "orders[2]@42". After a shuffle
// that is still the source's record.
func (s Scope) String() string {
	if j := s.rec.joined(); j != nil {
		return j.members[0].Scope.String() + " and " + strconv.Itoa(len(j.members)-1) + " more"
	}
	if origin, named := s.rec.origin.(fmt.Stringer); named && s.rec.isShuffled() {
		return origin.String()
	}
	return s.place()
}

// place names where the record was read, which may be in a shuffle. It must not be joined.
func (s Scope) place() string {
	if number, isTimer := keyed.TimerAt(s.rec.position); isTimer {
		return s.rec.partition.ledger.Name + "@timer-" + strconv.FormatUint(number, 16)
	}
	return s.rec.partition.ledger.Name + "@" + strconv.FormatInt(s.rec.position, 10)
}

// Pin returns a new held scope that keeps the source from committing s's
// position, while s itself is free to settle and give back its credit. It is for
// state that is rebuilt by reading the log again, such as a window.
//
// The new scope has no key and no origin. If done is not nil it is called, on
// any goroutine, when the last hold ends and before the commit may move.
func (s Scope) Pin(done func(Outcome)) Scope {
	var pin Scope
	if j := s.rec.joined(); j != nil {
		pins := make([]Member, len(j.members))
		for i, member := range j.members {
			pins[i].Scope = member.Scope.Pin(nil)
		}
		pin = Join(pins...)
	} else {
		p := s.rec.partition
		pin.rec = &record{partition: p, position: s.rec.position}
		pin.rec.mark(flagPin)
		if p.ledger.Pin != nil {
			pin.rec.extend().finish = p.ledger.Pin(s.rec.position)
		}
	}
	a := pin.rec.extend()
	a.finish = inTurn(done, a.finish)
	return pin
}

// inTurn returns a function that calls those of first and second that are not nil.
func inTurn[T any](first, second func(T)) func(T) {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(v T) { first(v); second(v) }
}

type local struct {
	value any
	next  *local
}

// Local returns the one V that belongs to s's record, zero at first. Every
// element derived from the record gets the same, so V must guard its own state.
func (s Scope) Local[V any]() *V {
	s.rec.mark(flagKept)
	for locals := &s.rec.extend().locals; ; {
		head := locals.Load()
		for l := head; l != nil; l = l.next {
			if v, ok := l.value.(*V); ok {
				return v
			}
		}
		if v := new(V); locals.CompareAndSwap(head, &local{v, head}) {
			return v
		}
	}
}

// An Outcome tells how the work on a record ended.
type Outcome struct {
	// Settled is true if everything derived from the record was done, filtered
	// out or taken by a failure handler. Otherwise it must not be committed.
	Settled bool
	// Failed is true if some of it was given up and taken by a handler of
	// [Stream.OnErrorResume]. A failure that a fallback replaced does not count.
	Failed bool
	// Filtered is true if a Filter or FlatMap dropped some of it. It is noted only during [Emitter.SetGuarded].
	Filtered bool
	_        struct{}
}
