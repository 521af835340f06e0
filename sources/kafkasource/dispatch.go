package kafkasource

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/headers"
	"github.com/eddy/eddy/kafka"
)

// longestSpare keeps a queue that was long once from taking its memory for good.
const longestSpare = 16 * burst

// dispatch sends arrivals down the pipeline, until no more are wanted or a backfill
// has none left. The poller wakes it at every turn at which the board has something for it.
func (m *member) dispatch() {
	var batch, spare []arrival
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	for sent := 0; m.reading.Err() == nil; {
		if len(batch) == 0 {
			var next time.Time
			var finished bool
			if cap(spare) > longestSpare {
				spare = nil
			}
			batch, next, finished = m.board.take(spare[:0], m.held())
			if spare = batch; finished {
				return
			}
			if !next.IsZero() {
				alarm.Reset(time.Until(next))
			}
		}
		// After take, so that an assignment is announced before its records.
		m.announce(m.board.takeNotices())

		if len(batch) == 0 || m.held() {
			if len(batch) > 0 {
				alarm.Reset(idlePoll) // nothing tells of the end of a pause
			}
			select {
			case <-m.board.work:
			case <-alarm.C:
			case <-m.reading.Done():
			}
		}
		for len(batch) > 0 && !m.held() {
			if !m.send(batch[0]) {
				return
			}
			batch[0], batch = arrival{}, batch[1:]
			// Where cores are few, this lets the stages take each burst while it is in the cache.
			if sent++; sent%burst == 0 {
				runtime.Gosched()
			}
		}
	}
}

// wakeDispatcher spares an idle source the cost of waking a goroutine for nothing.
func (b *board) wakeDispatcher() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) > 0 || len(b.waiting) > 0 || len(b.notices) > 0 || b.finished {
		b.work.raise()
	}
}

// take swaps the queue for spare, and adds the records of retry topics that are due.
// next is when another will be.
func (b *board) take(spare []arrival, held bool) (batch []arrival, next time.Time, finished bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	finished = b.finished && len(b.queue) == 0 && len(b.waiting) == 0
	if held {
		return spare, next, finished
	}
	batch, b.queue = b.queue, spare
	if len(b.waiting) == 0 {
		return batch, next, finished
	}
	now := time.Now()
	b.waiting = slices.DeleteFunc(b.waiting, func(l *lane) bool {
		for l.delayed.Len() > 0 {
			if due := l.delayed.Front().due; due.After(now) {
				if next.IsZero() || due.Before(next) {
					next = due
				}
				return false
			}
			batch = append(batch, l.delayed.PopFront().arrival)
		}
		return true
	})
	return batch, next, finished
}

func (m *member) send(a arrival) bool {
	origin := client.ToRecord(a.message, m.group)
	position := origin.Offset
	origin.Delivery = 1
	if a.lane.route.isRetry() {
		origin = a.lane.route.firstDelivery(origin)
	}
	a.lane.active.Add(1)
	return m.out.Send(a.lane.partition, flow.Message[kafka.Record]{Value: clone(origin), Origin: origin, Key: a.key, Position: position})
}

// firstDelivery returns a record of a retry topic as it was first read. The topic
// that it came from decides its tier, whatever its headers claim.
func (r route) firstDelivery(record kafka.Record) kafka.Record {
	state, info := headers.ReadRetry(record.Headers), headers.Parse(record.Headers)
	record.Delivery = min(max(state.Delivery, r.firstTier+2), r.lastTier+2)
	record.EarlierAttempts = max(info.Attempts, record.Delivery-1)
	record.Topic, record.Offset = r.main, -1
	for _, origin := range info.Origins {
		if origin.Dialect == headers.Chain && origin.Topic == r.main && origin.Complete() {
			record.Partition, record.Offset = origin.Partition, origin.Offset
			record.Timestamp, record.TimestampType = origin.Timestamp, origin.TimestampType
			break
		}
	}
	return record
}

// clone gives the steps bytes of their own, so that whatever they do to them, a dead
// letter carries the source's.
func clone(r kafka.Record) kafka.Record {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Value)
	}
	buffer := make([]byte, 0, size)
	own := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		buffer = append(buffer[len(buffer):], b...)
		return slices.Clip(buffer)
	}
	r.Key, r.Value, r.Headers = own(r.Key), own(r.Value), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = own(r.Headers[i].Value)
	}
	return r
}

func (m *member) announce(notices []Rebalance) {
	defer func() {
		if value := recover(); value != nil {
			m.fail(fmt.Errorf("the function given to OnRebalance panicked: %v", value))
		}
	}()
	for _, change := range notices {
		m.onRebalance(change)
	}
}
