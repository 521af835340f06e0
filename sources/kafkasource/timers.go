package kafkasource

import (
	"math"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/wait"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

const timerInterval = 100 * time.Millisecond

// fireTimers has the dispatcher send the keys whose committed rows are due, until reading ends.
func (d *dispatcher) fireTimers(books *ledger.Ledger, clocksMoved <-chan struct{}) {
	ticks := time.Tick(timerInterval)
	for {
		select {
		case <-d.life.reading.Done():
			return
		case <-ticks:
		case <-clocksMoved:
			if d.queue.pages() > 0 { // behind a backlog, one review a tick is enough
				continue
			}
		}
		woken := books.Idle() // first, so that it tells of any commit after the review
		var found []dueRows
		for _, a := range d.current.Load().assignments {
			if woken != nil && a.state.mayFireWithin(idleReview) {
				woken = nil
			}
			if due, err := a.reviewTimers(); err != nil {
				d.life.fail(err)
			} else if len(due.keys) > 0 {
				found = append(found, due)
			}
		}
		if len(found) == 0 && woken != nil {
			select {
			case <-woken:
			case <-time.After(wait.UntilBeat(idleReview)):
			case <-d.life.reading.Done():
			}
		}
		if len(found) == 0 {
			continue
		}
		sent := make(chan struct{})
		d.queue.addTask(func() {
			defer close(sent)
			for _, due := range found {
				due.send()
			}
		})
		select {
		case <-sent:
		case <-d.life.reading.Done():
		}
	}
}

// dueRows are those of one assignment that are due at a time of its store, earliest first.
type dueRows struct {
	of    *assignment
	keys  []string
	now   int64
	final bool
}

// reviewTimers returns the rows that are due, and tells those who wait for earlier ones.
func (a *assignment) reviewTimers() (due dueRows, err error) {
	p := a.state
	if p == nil || p.restoring() {
		return due, nil
	}
	// An unsettled element may yet set a timer.
	settled := a.ledger.State().Unsettled == 0
	due = dueRows{of: a, now: time.Now().UnixMilli(), final: p.flushing.Load()}
	if p.store.clock != nil {
		due.now = p.clock.load().Watermark
	}
	// What comes after the end must be late before any window closes for it.
	if _, closes := p.closesAt(); closes {
		a.ledger.Touch()
		due.final = false
	}
	through := p.store.step.DueAt(due.now)
	if due.final {
		through = math.MaxInt64
	}
	if due.keys, err = p.due(through, ledger.MaxTimers); err != nil {
		return due, err
	}
	if len(due.keys) == 0 && due.final && settled {
		a.setFlushed(true)
	}
	if p.store.clock != nil && len(a.feeds) > 0 {
		err = a.passOnClock(due.now)
	}
	return due, err
}

// setFlushed has the commit say whether the partition has any timer left.
func (a *assignment) setFlushed(flushed bool) {
	if a.state.flushed.Load() != flushed {
		a.state.flushed.Store(flushed)
		a.pipeline.SetMark(a.state.store.flushedMark, map[bool]int64{true: 1}[flushed])
		a.ledger.Wake()
	}
}

func (due dueRows) send() {
	a, step := due.of, due.of.state.store.step
	for _, row := range due.keys {
		// The position is the same at each owner, so that one whose output was refused fails the next time.
		if position := keyed.TimerPosition(offsets.RecordKey([]byte(row))); a.ledger.BeginTimer(position) {
			step.Entry.Send(a.pipeline, flow.Message[keyed.Parcel]{
				Value: keyed.Parcel{Kind: keyed.Timer, Key: row, Time: due.now, Final: due.final},
				Key:   a.flowKey(offsets.RecordKey([]byte(step.KeyOf(row)))), Position: position,
			})
		}
	}
}

func (p *statePartition) due(through int64, limit int) ([]string, error) {
	keys, err := p.cache.Due(through, limit)
	return keys, p.explain(err)
}

// mayFireWithin reports whether a row of the partition, which may be nil, can fall due without a commit.
func (p *statePartition) mayFireWithin(d time.Duration) bool {
	if p == nil || p.restoring() || p.store.clock != nil {
		return p.restoring()
	}
	soon, _ := p.due(p.store.step.DueAt(time.Now().Add(d).UnixMilli()), 1) // reviewTimers reports the error
	return len(soon) > 0
}

// busy reports whether a backfill that began at a time must wait for the partition, which may be nil.
func (p *statePartition) busy(began time.Time) bool {
	if p == nil || p.restoring() || p.store.step.Flushes {
		return p.restoring()
	}
	overdue, _ := p.due(began.UnixMilli(), 1) // fireTimers reports the error
	return len(overdue) > 0
}
