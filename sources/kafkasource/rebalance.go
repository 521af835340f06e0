package kafkasource

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/keytype"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

var errPinned = errors.New("an operator pinned the commit, which would have its records read and their outputs written again; remove that operator or ExactlyOnce")

// A rebalancer opens and closes assignments. It belongs to the poller, which resumes the new ones.
type rebalancer struct {
	life      *lifetime
	topics    *topics
	keys      *keys
	guards    *guards
	out       *flow.Emitter[kafka.Record]
	ledger    *ledger.Ledger
	current   *currentMembership
	catalog   *catalog
	queue     *queue
	backfill  *backfill
	searches  *searches
	assigned  chan<- struct{} // the restorer's
	reportCut func(*assignment, *ledger.Cut)
	commitBy  func(deadline time.Time, last bool) error
	// awaitCommit reports whether the commit that was under way, if any, has ended by the deadline.
	awaitCommit func(deadline time.Time) bool

	// The partitions of one election share a grace, and have used this much of it by lastCut.
	graceUsed time.Duration
	lastCut   time.Time
}

func (r *rebalancer) assign(ids []driver.TopicPartition) {
	r.open(r.searches.find(ids))
	r.notify(Rebalance{Assigned: exported(ids)}, true)
}

func (r *rebalancer) revoke(ids []driver.TopicPartition, lost bool) {
	var revoked []*assignment
	ids = slices.DeleteFunc(slices.Clone(ids), func(id driver.TopicPartition) bool {
		a := r.current.Load().assignments[id]
		if a != nil {
			revoked = append(revoked, a)
		}
		return a == nil && !r.searches.drop(id)
	})
	if !lost && len(revoked) > 0 && r.life.open.Err() == nil {
		r.drain(revoked, time.Now().Add(r.topics.revokeGrace))
		if err := r.commitBy(time.Now().Add(r.topics.revokeCommitLimit), false); err != nil {
			r.life.log.Warn("could not commit revoked partitions; their next owner repeats some records", "partitions", ids, "error", err)
			r.guards.survived()
		}
	} else if lost && len(revoked) > 0 {
		r.guards.survived()
	}
	r.close(revoked)
	r.backfill.checkClosed(revoked)
	r.notify(Rebalance{Revoked: exported(ids), Lost: lost}, !lost)
}

// drain gives running calls and accepted writes their grace.
func (r *rebalancer) drain(revoked []*assignment, deadline time.Time) {
	var drained []<-chan struct{}
	for _, a := range revoked {
		a.pipeline.Revoke()
		a.guard.revoke()
		drained = append(drained, a.ledger.Revoke())
	}
	grace, cancel := context.WithDeadline(r.life.open, deadline)
	defer cancel()
	for _, done := range drained {
		select {
		case <-done:
		case <-grace.Done():
		}
	}
	for _, a := range revoked {
		a.guard.release(false)
	}
}

func (r *rebalancer) notify(change Rebalance, joined bool) {
	r.current.update(func(m *membership) { m.joined, m.owned = joined, m.owned+len(change.Assigned)-len(change.Revoked) })
	if len(change.Assigned)+len(change.Revoked) == 0 {
		return
	}
	r.life.log.Info("partitions changed", "assigned", change.Assigned, "revoked", change.Revoked, "lost", change.Lost)
	if r.topics.onRebalance != nil {
		r.queue.addNotice(change)
	}
}

func (r *rebalancer) open(found starts) {
	if len(found) == 0 {
		return
	}
	opened, states := map[driver.TopicPartition]*assignment{}, r.newStates(found)
	for id, start := range found {
		if !r.keys.of(r.topics.subscription()[id.Topic]).fit(start.Notes) {
			if !r.mayReadAgain(id) {
				states.all[id].close()
				continue
			}
			start.Notes = start.Notes.Before(start.Notes.Base)
		}
		opened[id] = r.newAssignment(id, start, states)
	}
	r.current.update(func(m *membership) { maps.Copy(m.assignments, opened) })
	r.catalog.stampAssignments()
	select {
	case r.assigned <- struct{}{}:
	default:
	}
}

// newStates are those of the partitions that are opened together.
type newStates struct {
	all map[driver.TopicPartition]*statePartition
	// uncommitted are those whose partitions have no commit.
	uncommitted []*statePartition
}

func (r *rebalancer) newStates(found starts) newStates {
	states := newStates{all: map[driver.TopicPartition]*statePartition{}}
	for id, start := range found {
		if s := r.topics.subscription()[id.Topic].store; s != nil {
			if states.all[id] = s.newPartition(id.Partition); !start.HasCommit() {
				states.uncommitted = append(states.uncommitted, states.all[id])
			}
		}
	}
	return states
}

func (r *rebalancer) newAssignment(id driver.TopicPartition, start ledger.Start, states newStates) *assignment {
	a := &assignment{id: id, group: r.life.group, route: r.topics.subscription()[id.Topic], key: flow.Key(keytype.Hash(id))}
	if a.keys, a.hadCommit = r.keys.of(a.route), start.HasCommit(); !a.hadCommit {
		a.awaited = states.uncommitted
	}
	a.inherited, a.feeds = start.Notes.Marks, r.topics.stores.feedsOf(a.route, start.Notes.Marks)
	partition := r.out.Partition
	if s := a.route.store; s != nil {
		if a.state = states.all[id]; a.route.isShuffle() {
			partition = s.step.Entry.Partition
			a.state.flushed.Store(a.inherited[s.flushedMark] == 1)
		}
	}
	a.logStart.Store(driver.Unknown)
	a.logEnd.Store(driver.Unknown)
	a.guard = r.guards.open(id, a.route, start.Commit.Position, start.Crashes)
	a.pipeline = partition(flow.Ledger{
		Name: id.String(), Info: a, Credited: true, Marks: start.Notes.Marks, FailingKeys: inheritedFailing(start.Notes),
		Guard: guardCall,
		Settle: func(offset int64, outcome flow.Outcome) {
			a.guard.settle(offset, outcome)
			a.ledger.Settle(offset, a.outcomeOf(offset, outcome, r.topics.forState))
		},
		Rekey: func(offset int64, key flow.Key) { a.ledger.Rekey(offset, uint64(key)) },
		Keyed: func(offset int64, hash uint64) { a.ledger.SetKey(offset, offsets.KeyOf(hash)) },
		Waiting: func(offset int64, w flow.Wait) {
			if _, isTimer := keyed.TimerAt(offset); isTimer {
				return
			}
			a.ledger.Wait(offset, ledger.Wait{
				Step: offsets.StepOf(w.Step), Attempts: w.Attempts, Since: w.Since, Due: w.Due, Err: w.Err,
				BlocksKey: w.BlocksKey && a.keys.keying != flow.InLogOrder,
			})
		},
		Pin: func(offset int64) func(flow.Outcome) {
			if r.topics.exactlyOnce() {
				r.life.fail(errPinned)
			}
			unpin := a.ledger.Pin(offset)
			return func(outcome flow.Outcome) { unpin(outcomeOf(outcome)) }
		},
	})
	a.ledger = r.ledger.Open(ledger.Assignment{
		TopicPartition: id, Start: start, Delayed: a.route.isRetry(), Derived: a.keys.derived(), Failing: a.notedFailing, Guard: a.guard,
		End: r.backfill.endOf(a), Premature: a.mayHaveLostCommit,
		Marks: func(offset int64) map[string]int64 {
			return r.backfill.markEnd(r.topics.stores.retire(a.pipeline.Marks(), offset))
		},
	})
	return a
}

func outcomeOf(outcome flow.Outcome) ledger.Outcome {
	switch {
	case !outcome.Settled:
		return ledger.Abandoned
	case outcome.Failed:
		return ledger.Failed
	}
	return ledger.Succeeded
}

func (r *rebalancer) close(closed []*assignment) {
	// First, since a transaction reaches the caches and clocks of the membership alone.
	for _, a := range closed {
		a.ledger.Close()
	}
	r.current.update(func(m *membership) {
		for _, a := range closed {
			delete(m.assignments, a.id)
		}
	})
	for _, a := range closed {
		// Its credit is free again, so its records must not wait for a dispatcher that is held up.
		r.queue.drop(a)
		a.pipeline.Close()
		a.guard.close()
		a.state.close()
	}
}
