package kafkasource

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

// longestSpare keeps a queue that was long once from taking its memory for good. The default credit fits.
const longestSpare = 1 << 16

// A dispatcher sends the queue's records down the pipeline, and alone calls the user's code.
type dispatcher struct {
	life        *lifetime
	out         *flow.Emitter[kafka.Record]
	queue       *queue
	pauses      *pauses
	onRebalance func(Rebalance)
	stores      storeList
	current     *currentMembership
	// held are the suspects of a crash that wait for another record to succeed, and those behind them.
	held []*heldRecord
}

// run returns when no more records are wanted, or a backfill has none left.
func (d *dispatcher) run() {
	var batch, spare []arrival
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	defer d.releaseHeld()
	for sent := 0; d.life.reading.Err() == nil; {
		if len(batch) == 0 {
			var again time.Time
			var finished bool
			if cap(spare) > longestSpare {
				spare = nil
			}
			batch, again, finished = d.queue.take(spare[:0], d.pauses.held())
			if spare = batch; finished && len(d.held) == 0 && !d.leftInTheLog() {
				return
			} else if finished {
				again = time.Now().Add(idlePoll)
			}
			if !again.IsZero() {
				alarm.Reset(time.Until(again))
			}
		}
		// After take, so that an assignment is announced before its records.
		d.announce()
		d.runTasks()

		d.awaitWork(len(batch) > 0, alarm)
		for len(batch) > 0 && !d.pauses.held() {
			if !d.send(&batch[0]) {
				return
			}
			batch[0], batch = arrival{}, batch[1:]
			// Where cores are few, this lets the stages take each burst while it is in the cache.
			if sent++; sent%burst == 0 {
				d.runTasks()
				runtime.Gosched()
			}
		}
	}
}

// awaitWork returns at once if there are records in hand that may be sent.
func (d *dispatcher) awaitWork(inHand bool, alarm *time.Timer) {
	held := d.pauses.held()
	if inHand && !held {
		return
	}
	if len(d.held) > 0 {
		alarm.Reset(busyPoll)
	} else if held && (inHand || d.queue.hasTask.Load()) {
		alarm.Reset(idlePoll) // nothing tells of the end of a pause
	}
	select {
	case <-d.queue.changed:
	case <-alarm.C:
	case <-d.life.reading.Done():
	}
}

func (d *dispatcher) runTasks() {
	if !d.pauses.held() {
		d.releaseHeld()
		for _, task := range d.queue.takeTasks() {
			task()
		}
	}
}

// leftInTheLog reports whether records are set aside. Only the dispatcher adds to those.
func (d *dispatcher) leftInTheLog() bool {
	for _, a := range d.current.Load().assignments {
		if a.ledger.State().Pending {
			return true
		}
	}
	return false
}

func (d *dispatcher) send(queued *arrival) bool {
	if a := queued.assignment; a.guard.wary() || len(d.held) > 0 {
		kept := *queued
		record, _ := kept.origin.(kafka.Record)
		d.sendWarily(&heldRecord{assignment: a, offset: kept.offset, record: record, send: func(err error) bool {
			dispatched, _ := d.deliver(&kept, err)
			return dispatched
		}})
		return d.life.reading.Err() == nil
	}
	_, more := d.deliver(queued, nil)
	return more
}

// deliver sends a record, unless it stays in the log. With err, it goes to the failure handlers unrun.
func (d *dispatcher) deliver(queued *arrival, err error) (dispatched, more bool) {
	a := queued.assignment
	record, _ := queued.origin.(kafka.Record)
	var inherited *ledger.Wait
	if a.ledger.Screens() && (err == nil || a.canKey(queued.offset)) {
		if inherited, dispatched = a.ledger.Screen(queued.offset, a.keys.inForce(d.out, new(record)), a.route.written(&record)); !dispatched {
			return false, d.life.reading.Err() == nil
		}
	}
	a.ledger.Dispatched()
	return true, d.emit(a, &record, &flow.Message[kafka.Record]{
		Origin: queued.origin, Key: queued.key, Position: queued.offset, Err: err, Resumption: resumption(inherited),
	})
}

func resumption(w *ledger.Wait) *flow.Resumption {
	if w == nil {
		return nil
	}
	return &flow.Resumption{AtStep: func(step string) bool { return offsets.StepOf(step) == w.Step }, Attempts: w.Attempts, Since: w.Since, Due: w.Due}
}

// clone gives the steps bytes of their own, so that whatever they do to them, a dead
// letter carries the source's.
func clone(r kafka.Record) kafka.Record {
	r.Headers = slices.Clone(r.Headers)
	driver.CopyBytes(&r)
	return r
}

func (d *dispatcher) announce() {
	defer func() {
		if value := recover(); value != nil {
			d.life.fail(fmt.Errorf("the function given to OnRebalance panicked: %v", value))
		}
	}()
	for _, change := range d.queue.takeNotices() {
		d.onRebalance(change)
	}
}
