package franz

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/driver"
)

const (
	// A partition that has just been resumed is probed soon, and one that stays silent seldom.
	soonestProbe, laterProbes = 20 * time.Millisecond, time.Second
	probeTimeout              = 5 * time.Second
)

// A prober finds out whether silent partitions are at their end, since the client tells of
// a fetch only if it brought records. It belongs to the poller, and asks on a goroutine of its own.
type prober struct {
	fetcher     *fetcher
	mail        *mailbox
	uncommitted bool
	busy        bool
	reviewed    time.Time

	ctx    context.Context
	cancel context.CancelFunc
	asking sync.WaitGroup
}

func newProber(f *fetcher, mail *mailbox, uncommitted bool) *prober {
	p := &prober{fetcher: f, mail: mail, uncommitted: uncommitted}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

func (p *prober) close() {
	p.cancel()
	p.asking.Wait()
}

// A probe is a question about a cursor as it was.
type probe struct {
	cursor *cursor
	next   int64
	// overdue is true if records should have come by now, were there any.
	overdue bool
	clamps  bool
}

func (p *prober) review() {
	now := time.Now()
	if p.busy || now.Sub(p.reviewed) < soonestProbe {
		return
	}
	p.reviewed = now
	var probes map[driver.TopicPartition]probe
	for id, c := range p.fetcher.cursors {
		if c.paused || c.atEnd || now.Sub(c.heard) < laterProbes {
			continue
		}
		if probes == nil {
			probes = map[driver.TopicPartition]probe{}
		}
		probes[id] = probe{c, c.next.Offset, !c.heard.IsZero() && p.fetcher.client.BufferedFetchRecords() == 0, c.clamps}
		c.heard = now
	}
	if probes == nil {
		return
	}
	p.busy = true
	p.asking.Go(func() {
		starts, ends := p.findEnds(probes)
		p.mail.post(func() { p.conclude(probes, starts, ends) })
	})
}

func (p *prober) conclude(probes map[driver.TopicPartition]probe, starts, ends map[driver.TopicPartition]int64) {
	f := p.fetcher
	p.busy = false
	for id, end := range ends {
		switch c := f.cursors[id]; {
		case c != probes[id].cursor || c.next.Offset != probes[id].next || c.paused:
		case starts[id] < end && end < c.next.Offset:
			f.seekAgain(id)
		default:
			if c.atEnd, c.behind = true, false; c.next.Offset != end {
				c.unsure = c.unsure || end < c.next.Offset
				c.next = driver.Position{Offset: end, Epoch: driver.Unknown}
			}
			f.pending = append(f.pending, driver.Batch{TopicPartition: id, Next: c.next, Start: starts[id], End: end, AtEnd: true})
		}
	}
}

// findEnds returns the ends of those partitions that have no record left to read, or may have
// been clamped. One about which no broker answers is asked about again later.
func (p *prober) findEnds(probes map[driver.TopicPartition]probe) (starts, ends map[driver.TopicPartition]int64) {
	ctx, cancel := context.WithTimeout(p.ctx, probeTimeout)
	defer cancel()
	query := driver.OffsetQuery{Partitions: slices.Collect(maps.Keys(probes)), At: driver.Earliest, Uncommitted: p.uncommitted}
	// The start comes first: if a later end equals it, nothing was skipped in between.
	starts, _ = p.fetcher.admin.ListOffsets(ctx, query)
	query.At = driver.Latest
	ends, _ = p.fetcher.admin.ListOffsets(ctx, query)
	maps.DeleteFunc(ends, func(id driver.TopicPartition, end int64) bool {
		start, known := starts[id]
		from := max(start, probes[id].next)
		finished := start == end || from == end || probes[id].clamps && from > end ||
			probes[id].overdue && from < end && p.holdsNothing(ctx, id, from, end)
		return !known || !finished
	})
	return starts, ends
}

// holdsNothing reports whether compaction has left no record between two offsets.
func (p *prober) holdsNothing(ctx context.Context, id driver.TopicPartition, from, end int64) bool {
	a := p.fetcher.admin
	topics, _ := a.Topics(ctx, []string{id.Topic})
	leader, _, err := a.client.PartitionLeader(id.Topic, id.Partition)
	for err == nil && from < end {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = id.Partition, from, 1 // a broker sends one batch regardless
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{{Topic: id.Topic, TopicID: topics[id.Topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		var response *kmsg.FetchResponse
		if response, err = request.RequestWith(ctx, a.client.Broker(int(leader))); err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return false
		}
		answer := &response.Topics[0].Partitions[0]
		fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from}, answer, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil || len(fetched.Records) > 0 || next <= from {
			return false
		}
		from = next
	}
	return err == nil
}
