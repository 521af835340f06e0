package flow

import (
	"context"
	"maps"
	"time"

	"github.com/eddy/eddy/retry"
)

// A task is the typed part of a job.
type task interface {
	input() any
	// attempt makes one call. confirm is nil unless the stage is asynchronous.
	attempt(ctx context.Context, confirm func(error)) error
	// conclude passes on the outcome, inside the stage's segment.
	conclude(*step)
}

type jobState uint8

const (
	queued   jobState = iota // for its key, a gate or a worker
	parked                   // for a retry
	running                  // on a worker
	accepted                 // by an asynchronous sink
	decided                  // on its way out
)

// A fate is what becomes of a job after an attempt.
type fate uint8

const (
	pending     fate = iota // the sink has yet to confirm
	retried                 // is tried again after a delay
	excused                 // queues again, the attempt uncounted
	succeeded               // is passed on
	givenUp                 // goes to the failure handlers
	interrupted             // stays uncommitted
	unwanted                // came too late for the later steps
)

type verdict struct {
	fate  fate
	err   error
	delay time.Duration
}

// A job is one element's stay in a stage. The stage's lock guards it.
type job struct {
	scope Scope
	task  task

	state    jobState
	fate     fate
	holdsKey bool
	skipped  bool  // its turn came while another had its key
	resumed  bool  // it has yet to wait out an earlier owner's backoff
	awaited  bool  // an asynchronous sink has kept it beyond the call
	load     int32 // what it counts towards the stage's buffer
	attempts int
	err      error
	ejected  *error // why it is to be given up, or nil

	arrival uint64 // its place in the order of arrival
	seq     uint64 // its turn among the ready jobs
	behind  *job   // the next with its key

	older, newer *job // in the stage
	nextInLane   *job // with InOrder

	arrived time.Duration // on the run's clock; kept for bulk calls and observers
	call    *watchedCall  // while it runs, if the run is observed and the stage synchronous
	// delivery, unless nil, was allocated with it. Its first offer to an asynchronous sink takes it.
	delivery *delivery

	*extras
}

// extras is the part of a job that the usual, healthy one does without.
type extras struct {
	// backoff belongs to whoever judges the current attempt.
	backoff retry.State
	due     time.Time
	since   int64 // of its first failure, in Unix milliseconds

	cohort   *cohort
	failedAt uint64 // how many bulk calls had begun when it first failed
}

func (j *job) extend() {
	if j.extras == nil {
		j.extras = new(extras)
	}
}

// jobList holds a stage's jobs in order of arrival.
type jobList struct {
	oldest, newest *job
	len            int
	arrivals       uint64
}

func (l *jobList) add(j *job) {
	if j.older = l.newest; j.older == nil {
		l.oldest = j
	} else {
		j.older.newer = j
	}
	l.newest = j
	l.len++
	l.arrivals++
	j.arrival = l.arrivals
}

func (l *jobList) remove(j *job) {
	if j.older == nil {
		l.oldest = j.newer
	} else {
		j.older.newer = j.newer
	}
	if j.newer == nil {
		l.newest = j.older
	} else {
		j.newer.older = j.older
	}
	j.older, j.newer = nil, nil
	l.len--
}

// lanes puts each partition's decided jobs back in order of arrival.
type lanes map[*Partition]*lane

type lane struct{ first, last *job }

func (l lanes) add(j *job) {
	p := j.scope.rec.partition
	if ln := l[p]; ln != nil {
		ln.last.nextInLane, ln.last = j, j
	} else {
		l[p] = &lane{j, j}
	}
}

// release appends to out the jobs that j's decision has set free.
func (l lanes) release(j *job, out []*job) []*job {
	p := j.scope.rec.partition
	ln := l[p]
	for ln.first != nil && ln.first.state == decided {
		first := ln.first
		ln.first, first.nextInLane = first.nextInLane, nil
		out = append(out, first)
	}
	if ln.first == nil {
		delete(l, p)
	}
	return out
}

// gaps are the revoked partitions that have lost a result on its way out of a stage.
// It will be read again, so under InOrder the later ones must not get ahead of it.
type gaps map[*Partition]struct{}

func (g gaps) add(scope Scope) {
	maps.DeleteFunc(g, func(p *Partition, _ struct{}) bool { return p.calls.Err() != nil })
	for member := range scope.Members() {
		if p := member.rec.partition; p.Revoked() {
			g[p] = struct{}{}
		}
	}
}

// precede reports whether scope lies behind a gap, and may be left uncommitted.
func (g gaps) precede(scope Scope) bool {
	if len(g) == 0 || !scope.Revoked() {
		return false
	}
	for member := range scope.Members() {
		if _, found := g[member.rec.partition]; found {
			return true
		}
	}
	return false
}
