package ledger

import (
	"sync"

	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/staging"
)

// An event is news of a record that needs no answer. With no wait, output or mark, the record has settled.
type event struct {
	partition *Partition
	offset    int64
	outcome   Outcome
	wait      *Wait
	output    *staging.Output
	// mark and watermark are those of a tick.
	mark      string
	watermark int64
}

// An inbox holds events until they are entered, in order and in a batch. So the pipeline does
// not wait for the ledger's lock while a commit is planned or concluded.
type inbox struct {
	batchSize int

	mu             sync.Mutex
	waiting, spare []event
	// awaited counts the waiters who must hear of each settlement at once.
	awaited int
}

func (b *inbox) add(e event) (full, awaited bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, e)
	return len(b.waiting) >= b.batchSize, b.awaited > 0
}

// take is called with the ledger locked. Its result is valid until that is unlocked.
func (b *inbox) take() []event {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting, b.spare = b.spare[:0], b.waiting
	return b.spare
}

func (b *inbox) await(delta int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaited += delta
}

// post leaves a full batch to a later call if the ledger is busy. Credit bounds what gathers.
func (l *Ledger) post(e event) {
	switch full, awaited := l.inbox.add(e); {
	case awaited:
		l.lock()
		l.mu.Unlock()
	case full && l.mu.TryLock():
		l.enter()
		l.mu.Unlock()
	}
}

func (l *Ledger) enter() {
	batch := l.inbox.take()
	for i := range batch {
		e := &batch[i]
		p := e.partition
		switch {
		case e.wait != nil:
			p.beginWait(e.offset, *e.wait)
		case e.output != nil:
			l.staged++
			staging.Stage(e.output, l.staged, []staging.Ref{{Buffer: p.staging, Offset: e.offset}})
		case e.mark != "":
			p.staging.Tick(e.offset, e.mark, e.watermark)
		default:
			p.settle(e.offset, e.outcome)
		}
		if i+1 == len(batch) || batch[i+1].partition != p {
			p.balance()
		}
	}
	clear(batch)
}
