package kafkasource

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

// An assignment is one partition, for as long as the member reads it without going back.
type assignment struct {
	id       driver.TopicPartition
	group    string
	route    route
	keys     *keys
	key      flow.Key
	pipeline *flow.Partition
	ledger   *ledger.Partition
	guard    *guard
	state    *statePartition // nil unless it owns a part of a store
	feeds    map[*store]*feed
	// inherited are the marks of the commit at which it began.
	inherited map[string]int64
	// hadCommit is true if it goes on from where the group was.
	hadCommit bool
	// awaited must be restored before one without a commit is read or committed. If they have
	// state, the group's offsets were lost, and its records would be counted twice.
	awaited []*statePartition
	// returning holds the offsets of the unsettled records that a handler has written to Kafka.
	returning sync.Map

	// logStart and logEnd are as the watcher last saw them.
	logStart, logEnd atomic.Int64
	// resting is true while the client holds the partition back, as the poller last saw.
	resting atomic.Bool
	// owed is ledger.State.Owed, as the poller last saw.
	owed atomic.Int64
	// readToEnd is true once the last record of a backfill is in the queue.
	readToEnd atomic.Bool

	// The poller owns these. While fetching is false, the partition's batches are dropped.
	fetching, atEnd bool
	warned          time.Time // of a stall
	// steppedBack, if set, is the earlier offset that the client has gone to. The partition stays paused.
	steppedBack *int64
	// trimmed belongs to the watcher. A shuffle's records before it are deleted.
	trimmed int64
}

// awaitsRestore reports whether it must not be read yet.
func (a *assignment) awaitsRestore() bool {
	return a.state.restoring() || a.mayHaveLostCommit()
}

func (a *assignment) mayHaveLostCommit() bool {
	return slices.ContainsFunc(a.awaited, func(p *statePartition) bool { return p.restoring() && !p.closed.Load() })
}

// tellStarved tells the operators how many records they can hold before no more come.
func (a *assignment) tellStarved() {
	if a.guard.hurried.Load() || a.guard.isolating.Load() > 0 {
		a.pipeline.SetStarved(1)
	} else {
		a.pipeline.SetStarved(int(a.owed.Load()))
	}
}

// flowKey keeps equal keys of different partitions apart. It is the same in every process.
func (a *assignment) flowKey(own uint64) flow.Key {
	if own == 0 {
		return 0
	}
	return max(1, a.key^flow.Key(own))
}

// complete makes one of the partition's records what the pipeline is to see.
func (a *assignment) complete(r *kafka.Record) {
	r.Topic, r.Partition, r.Group, r.Delivery = a.id.Topic, a.id.Partition, a.group, 1
	if a.route.isRetry() {
		*r = a.route.firstDelivery(*r)
	}
}

// A membership is what the member has of its group at one moment. It never changes.
type membership struct {
	// joined is true once the group has given an assignment, until that is lost.
	joined bool
	// owned counts its partitions. Those whose starts are being searched for have no assignment yet.
	owned       int
	assignments map[driver.TopicPartition]*assignment
}

// currentMembership is written by the poller alone.
type currentMembership struct{ atomic.Pointer[membership] }

func newCurrentMembership() *currentMembership {
	c := new(currentMembership)
	c.Store(&membership{assignments: map[driver.TopicPartition]*assignment{}})
	return c
}

func (c *currentMembership) update(change func(*membership)) {
	next := *c.Load()
	next.assignments = maps.Clone(next.assignments)
	change(&next)
	c.Store(&next)
}

func topicsOf(ids []driver.TopicPartition) []string {
	topics := make([]string, len(ids))
	for i, id := range ids {
		topics[i] = id.Topic
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func exported(ids []driver.TopicPartition) (list []TopicPartition) {
	for _, id := range ids {
		list = append(list, TopicPartition(id))
	}
	return list
}
