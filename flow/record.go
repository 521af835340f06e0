package flow

import (
	"context"
	"sync/atomic"

	"github.com/eddy/eddy/internal/keyed"
)

const (
	flagKept      uint32 = 1 << iota // outlives the call that emitted it
	flagStarted                      // a stage has begun it, so a stop lets it finish
	flagFailed                       // a handler took some of its work
	flagAbandoned                    // some of its work was left undone
	flagPin                          // it is no record of the source's, and only holds the commit
	flagResumed                      // it, or a member, has an inheritance among its locals
	flagFiltered                     // a step dropped it while the run was guarded
	flagCounted                      // an element that it has shuffled, or one beside it, stands for it in Hooks.Ended
)

// A record is the state that all elements derived from one source record share. Every
// goroutine on an element's way touches it, so it fits in one cache line.
type record struct {
	// holds counts all holders but one, so that a fresh record needs no write.
	holds atomic.Int32
	flags atomic.Uint32

	partition *Partition // nil if joined
	position  int64
	key       Key // that of firstAttempt; fixed once the record is kept
	origin    any // the *joined of a joined record
	annex     atomic.Pointer[annex]
}

// An annex is the part of a record that the usual one does without. Its first two
// fields are fixed before a second goroutine has the record.
type annex struct {
	ctx       context.Context
	finish    func(Outcome)
	locals    atomic.Pointer[local]
	spareCall atomic.Pointer[watchedCall] // allocated with an observed record; its first call takes it
}

// An observedRecord has in one allocation what a record of an observed run needs.
type observedRecord struct {
	rec   record
	annex annex
	call  watchedCall // its first
}

// newRecord returns an empty record of p.
func newRecord(p *Partition, observed bool) *record {
	if !observed {
		return &record{partition: p}
	}
	all := new(observedRecord)
	all.rec.partition, all.annex.ctx = p, p.calls
	all.annex.spareCall.Store(&all.call)
	all.rec.annex.Store(&all.annex)
	return &all.rec
}

// extend returns the annex, which it adds if need be.
func (r *record) extend() *annex {
	if r.annex.Load() == nil {
		r.annex.CompareAndSwap(nil, &annex{ctx: r.partition.calls})
	}
	return r.annex.Load()
}

// ctx returns the context from which those of the record's calls derive.
func (r *record) ctx() context.Context {
	if a := r.annex.Load(); a != nil {
		return a.ctx
	}
	return r.partition.calls
}

// joined returns nil unless the record stands for several others.
func (r *record) joined() *joined {
	j, _ := r.origin.(*joined)
	return j
}

func (r *record) isTimer() bool {
	_, is := keyed.TimerAt(r.position)
	return is
}

// isShuffled reports whether the record, which must not be joined, was read from a shuffle.
func (r *record) isShuffled() bool { return r.partition.entry != r.partition.source && !r.isTimer() }

// An ownOrigin boxes an in-memory element only if someone asks for it.
type ownOrigin interface{ boxed() any }

func (r *record) has(flag uint32) bool { return r.flags.Load()&flag != 0 }

func (r *record) mark(flag uint32) {
	if !r.has(flag) {
		r.flags.Or(flag)
	}
}
