package kafkasource

import (
	"fmt"
	"runtime"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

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
	sent int
}

// run returns when no more records are wanted, or a backfill has none left.
func (d *dispatcher) run() {
	var inHand *page
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	defer d.releaseHeld()
	for more := true; more && d.life.reading.Err() == nil; {
		if inHand == nil {
			var again time.Time
			var finished bool
			inHand, again, finished = d.queue.take(d.pauses.held())
			if finished && len(d.held) == 0 && !d.leftInTheLog() {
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

		if d.awaitWork(inHand != nil, alarm); inHand != nil {
			inHand, more = d.sendPage(inHand)
		}
	}
}

// sendPage returns the page if a pause has left some of it, and whether more records are wanted.
func (d *dispatcher) sendPage(p *page) (left *page, more bool) {
	var next arrival
	for !d.pauses.held() {
		if !p.take(&next) {
			d.queue.recycle(p)
			return nil, true
		}
		if !d.send(&next) {
			return nil, false
		}
		// Where cores are few, this lets the stages take each burst while it is in the cache.
		if d.sent++; d.sent%burst == 0 {
			runtime.Gosched()
		}
	}
	return p, true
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
		d.sendWarily(&heldRecord{assignment: a, offset: kept.packed.Offset(), record: kept.record(), send: func(err error) bool {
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
	m := flow.Message[kafka.Record]{Key: queued.key, Position: queued.packed.Offset(), Err: err}
	if !a.route.isShuffle() { // whose records bring their own
		m.Origin = new(queued.origin)
	}
	queued.unpack(&m.Value)
	if a.ledger.Screens() && (err == nil || a.canKey(m.Position)) {
		inherited, runs := a.ledger.Screen(m.Position, a.keys.inForce(d.out, &m.Value), a.route.written(&m.Value))
		if !runs {
			return false, d.life.reading.Err() == nil
		}
		m.Resumption = resumption(inherited)
	}
	a.ledger.Dispatched()
	return true, d.emit(a, &m, &queued.kept)
}

func resumption(w *ledger.Wait) *flow.Resumption {
	if w == nil {
		return nil
	}
	return &flow.Resumption{AtStep: func(step string) bool { return offsets.StepOf(step) == w.Step }, Attempts: w.Attempts, Since: w.Since, Due: w.Due}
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
