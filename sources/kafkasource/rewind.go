package kafkasource

import (
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

// followClient replaces the assignments whose client has stepped back. Only their topics' ids tell
// a cut from a new topic, so without an answer they wait for the next review.
func (r *rebalancer) followClient(back []*assignment) {
	var ids []driver.TopicPartition
	for _, a := range back {
		ids = append(ids, a.id)
	}
	if len(ids) == 0 || r.catalog.check(r.life.reading, topicsOf(ids)) != nil {
		return
	}
	for _, a := range back {
		if !a.ledger.State().Stale {
			r.cutBack(a, *a.steppedBack, a.ledger.MovedBack)
		}
	}
}

// cutBack replaces an assignment whose reading must go back to offset. from gives the new start.
func (r *rebalancer) cutBack(a *assignment, offset int64, from func(offset int64) ledger.Start) {
	r.life.log.Warn("the log was cut or replaced; reading on from an earlier offset", "partition", a.id, "expected", a.ledger.Next().Offset, "offset", offset)
	one, state := []*assignment{a}, a.ledger.State()
	if !r.topics.exactlyOnce() {
		r.drainCut(a) // or records whose calls have returned would run again
	}
	r.close(one)
	if r.topics.exactlyOnce() && state.Next != state.Began && r.mustGoByCommit(a) {
		r.readFromCommit(one)
		return
	}
	r.reopen(a, from(offset))
}

// mustGoByCommit is for a closed assignment, of which a transaction may be committing records that the
// ledger takes for unsettled. Unless the cut can be found from the group's commit, it waits for the outcome.
func (r *rebalancer) mustGoByCommit(a *assignment) bool {
	return a.ledger.CommitHasEpoch() || !r.awaitCommit(time.Now().Add(r.topics.revokeCommitLimit)) || a.ledger.State().Stale
}

func (r *rebalancer) drainCut(a *assignment) {
	began := time.Now()
	if began.Sub(r.lastCut) > r.topics.revokeGrace {
		r.graceUsed = 0
	}
	r.drain([]*assignment{a}, began.Add(r.topics.revokeGrace-r.graceUsed))
	r.graceUsed, r.lastCut = r.graceUsed+time.Since(began), time.Now()
}

// reopen follows the closing of a.
func (r *rebalancer) reopen(a *assignment, start ledger.Start) {
	r.open(starts{a.id: start})
	r.reportCut(r.current.Load().assignments[a.id], start.Cut)
}

// rewind has partitions read again from what the group has committed.
func (r *rebalancer) rewind(stale []*assignment) {
	if len(stale) > 0 {
		r.close(stale)
		r.readFromCommit(stale)
	}
}

func (r *rebalancer) readFromCommit(closed []*assignment) {
	r.backfill.checkClosed(closed)
	previous := starts{}
	for _, a := range closed {
		previous[a.id] = a.ledger.Start()
	}
	r.searches.start(slices.Collect(maps.Keys(previous)), previous)
}
