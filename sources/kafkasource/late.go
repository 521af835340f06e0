package kafkasource

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
	"github.com/eddy/eddy/sources/kafkasource/internal/packed"
)

// ErrExpiring is matched by the failure of a record that was set aside, and given up because the
// topic's retention would soon have deleted it.
var ErrExpiring = errors.New("its key is stuck, and the topic's retention would soon delete it")

// A LostError is the failure for a part of the log that was deleted, or cut off, while records
// in it were set aside. Its origin is a record without key or value.
type LostError struct {
	TopicPartition
	// First and Last are the offsets at the ends of that part.
	First, Last int64
	_           struct{}
}

// Error names the range.
func (e *LostError) Error() string {
	return fmt.Sprintf("offsets %d to %d of %s are gone from the log, with any records there that were set aside; "+
		"restore them from their producer, and raise the topic's retention", e.First, e.Last, e.TopicPartition)
}

// catchUp has the dispatcher take what it can of the windows, which it owns meanwhile. It reports
// whether any has moved.
func (d *dispatcher) catchUp(windows []*window) (moved bool) {
	done := make(chan bool, 1)
	d.queue.addTask(func() {
		moved := false
		for _, w := range windows {
			moved = d.sendLate(w) || moved
		}
		done <- moved
	})
	select {
	case moved = <-done:
	case <-d.life.reading.Done(): // the windows are not used again
	}
	return moved
}

func (d *dispatcher) sendLate(w *window) (moved bool) {
	a := w.of
	if w.from == w.to {
		if w.logStart > w.from {
			d.sendLoss(a, a.ledger.Lose(w.logStart))
		}
		return false
	}
	records, run := w.records, ledger.Run{From: w.from, To: w.to, Epoch: w.epoch}
	if len(records) > burst {
		records, run.To = records[:burst], records[burst].Offset
	}
	// The key of a record that had to wait is not worked out again.
	for i := len(w.entries); i < len(records); i++ {
		r := &records[i]
		e := ledger.LateEntry{Offset: r.Offset, Bytes: creditOf(r), Written: r.Timestamp}
		if !isForOthers(r, d.life.group) {
			seen := *r
			a.complete(&seen)
			e.Key = d.lateKey(a, r.Offset, &seen)
		}
		w.entries = append(w.entries, e)
	}
	run.Entries = w.entries[:len(records)]
	// The notes count a key's records that were waiting to fall due into its backlog.
	for i, now := 0, time.Now(); a.route.isRetry() && i < len(records); i++ {
		run.Entries[i].Early = retryWait(records[i], now, a.route.delay) > 0
	}
	if !d.markBlamed(a, run.Entries) {
		return false
	}
	n, reached := a.ledger.CatchUp(run)
	for i, e := range run.Entries[:n] {
		if e.Wanted {
			read := &origin{a, packed.New(&records[i])}
			d.sendAgain(a, flow.Message[kafka.Record]{
				Value: read.record(), Origin: read, Key: a.flowKey(a.keys.own(&records[i])), Position: e.Offset,
				Err: e.Err, Resumption: resumption(e.Inherited),
			})
		}
	}
	moved = reached > w.from
	w.advance(reached)
	return moved
}

// reportLoss is safe on any goroutine.
func (d *dispatcher) reportLoss(a *assignment, loss *ledger.Loss) {
	d.queue.addTask(func() { d.sendLoss(a, loss) })
}

func (d *dispatcher) sendLoss(a *assignment, loss *ledger.Loss) {
	if loss == nil {
		return
	}
	origin := kafka.Record{Topic: a.route.main, Partition: a.id.Partition, Offset: loss.From, Timestamp: time.Now(), Group: d.life.group, Delivery: 1}
	a.ledger.Dispatched()
	d.out.Send(a.pipeline, flow.Message[kafka.Record]{
		Value: origin, Origin: origin, Position: loss.Offset,
		Err: retry.Permanent(&LostError{TopicPartition: TopicPartition(a.id), First: loss.From, Last: loss.To - 1}),
	})
}

// giveUp sends a key's records that were written before a time to the failure handlers, oldest
// first, if the key is set aside. It is safe on any goroutine.
func (a *assignment) giveUp(key uint64, before time.Time, reason error) bool {
	reason = retry.Permanent(reason)
	unsettled, found := a.ledger.GiveUp(key, before, reason)
	if len(unsettled) > 0 {
		a.pipeline.GiveUp(func(offset int64) bool { _, ours := slices.BinarySearch(unsettled, offset); return ours }, reason)
	}
	return found
}
