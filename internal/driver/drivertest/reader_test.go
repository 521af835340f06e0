package drivertest

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
)

const secret = "correct-horse-battery-staple"

func TestMain(m *testing.M) {
	testkit.Parallel(16)
	goleak.VerifyTestMain(m)
}

// A reader is a consumer, and all that it has polled.
type reader struct {
	driver.Consumer
	t       *testing.T
	records []kafka.Record
	// ends holds where each partition was last said to end.
	ends   map[driver.TopicPartition]int64
	errs   []error
	owned  map[driver.TopicPartition]bool
	closed bool
}

func newReader(t *testing.T, cluster kafka.Cluster, config driver.ConsumerConfig) *reader {
	t.Helper()
	consumer, err := open.Consumer(cluster, config)
	testkit.Must(t, err)
	r := &reader{Consumer: consumer, t: t, ends: map[driver.TopicPartition]int64{}, owned: map[driver.TopicPartition]bool{}}
	t.Cleanup(r.close)
	return r
}

func (r *reader) close() {
	if !r.closed {
		r.closed = true
		_ = r.Close() // some tests leave it no broker
	}
}

// join subscribes. The partitions stay paused.
func (r *reader) join(topic string, onRevoked func([]driver.TopicPartition)) *reader {
	r.t.Helper()
	testkit.Must(r.t, r.Subscribe([]string{topic}, driver.Rebalances{
		Assigned: func(ids []driver.TopicPartition) {
			for _, id := range ids {
				if r.owned[id] {
					r.t.Errorf("%s was assigned to its owner", id)
				}
				r.owned[id] = true
			}
		},
		Revoked: func(ids []driver.TopicPartition, lost bool) {
			if onRevoked != nil && !lost {
				onRevoked(ids)
			}
			maps.DeleteFunc(r.owned, func(id driver.TopicPartition, _ bool) bool { return slices.Contains(ids, id) })
		},
	}))
	return r
}

func (r *reader) poll() {
	const limit = 7
	batches, err := r.Poll(20*time.Millisecond, limit)
	if err != nil {
		r.errs = append(r.errs, err)
	}
	before := len(r.records)
	for _, b := range batches {
		if r.records = append(r.records, b.Records...); b.AtEnd {
			r.ends[b.TopicPartition] = b.Next.Offset
		}
	}
	if got := len(r.records) - before; got > limit {
		r.t.Errorf("polled %d records, with a limit of %d", got, limit)
	}
}

func (r *reader) pollInBackground() (stop func()) {
	var polling sync.WaitGroup
	var stopped atomic.Bool
	polling.Go(func() {
		for !stopped.Load() {
			r.poll()
		}
	})
	return func() {
		stopped.Store(true)
		polling.Wait()
	}
}

// until polls until something holds.
func (r *reader) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); r.poll() {
		if time.Now().After(deadline) {
			r.t.Fatalf("never %s; offsets %v, ends %v, errors %v", what, r.offsets(), r.ends, r.errs)
		}
	}
}

// pauseWithinABatch reads a part of a partition, and pauses it at the last record read, whose offset it returns.
func (r *reader) pauseWithinABatch(id driver.TopicPartition) int64 {
	r.t.Helper()
	r.records = nil
	r.Resume(position(id, 0))
	r.until("read a part", func() bool { return len(r.records) > 10 })
	last := r.records[len(r.records)-1].Offset
	r.Pause(position(id, last))
	return last
}

// readTo returns the offsets that come from a position until the partition is said to end at end.
func (r *reader) readTo(id driver.TopicPartition, from, end int64) []int64 {
	r.t.Helper()
	r.records = nil
	delete(r.ends, id)
	r.Resume(position(id, from))
	r.awaitEnd(id, end)
	return r.offsets()
}

func (r *reader) awaitEnd(id driver.TopicPartition, end int64) {
	r.t.Helper()
	r.until("reached the end", func() bool { at, ok := r.ends[id]; return ok && at == end })
}

func (r *reader) offsets() (offsets []int64) {
	for _, record := range r.records {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

func position(id driver.TopicPartition, offset int64) map[driver.TopicPartition]driver.Position {
	return map[driver.TopicPartition]driver.Position{id: {Offset: offset, Epoch: driver.Unknown}}
}

func span(from, to int64) (offsets []int64) {
	for offset := from; offset < to; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

func blanks(n int) []kafka.Record { return make([]kafka.Record, n) }

func first(topic string) driver.TopicPartition { return driver.TopicPartition{Topic: topic} }
