package kafkasource

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/offsets"
)

type counts struct {
	commits, failedCommits, rebalances, pauses atomic.Int64
	transactions, abortedTransactions          atomic.Int64
	polled                                     atomic.Int64 // Unix nanoseconds
}

func (m *member) status() link.Status {
	m.watchEnds.Store(true)
	c := &m.counts
	status := link.Status{
		Commits: c.commits.Load(), FailedCommits: c.failedCommits.Load(), Rebalances: c.rebalances.Load(), Pauses: c.pauses.Load(),
		Transactions: c.transactions.Load(), AbortedTransactions: c.abortedTransactions.Load(),
	}
	if polled := c.polled.Load(); polled != 0 {
		status.Polled = time.Unix(0, polled)
	}

	m.board.mu.Lock()
	status.Joined = m.board.joined
	for _, l := range m.board.lanes {
		p := link.PartitionStatus{
			Topic: l.id.Topic, Partition: l.id.Partition, Position: l.tracker.Base(), End: max(l.logEnd, l.tracker.Next()),
			Unsettled: l.tracker.Unsettled(), Paused: m.appendPauseReasons(nil, l),
		}
		if p.Position == offsets.Unknown {
			p.Position = l.logStart
		}
		if l.logEnd == offsets.Unknown {
			p.End = offsets.Unknown
		}
		p.Oldest, p.OldestSince = l.tracker.Oldest()
		status.Partitions = append(status.Partitions, p)
	}
	m.board.mu.Unlock()

	slices.SortFunc(status.Partitions, func(a, b link.PartitionStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return status
}
