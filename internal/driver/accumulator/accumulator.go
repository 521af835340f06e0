// Package accumulator is the part of a [driver.Producer] that both clients share. It chooses
// each record's partition, queues it there, and decides what may be sent, what is sent again
// and what fails. A driver takes batches from it, and reports how each write ended.
package accumulator

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/headers"
	"github.com/eddy/eddy/kafka"
)

const warnEvery = 10 * time.Second

// A Write is one record on its way to a broker.
type Write struct {
	Key, Value []byte
	Headers    []kafka.Header
	Timestamp  time.Time
	// Err is how the last try ended. The driver sets it for [Accumulator.Report].
	Err error

	done      func(error)
	claim     *claim
	partition *partition
	asked     int32  // the partition that the caller gave
	size      int    // alone in a batch
	turn      uint64 // its place in the order of acceptance
	// A suspect was refused with others. A split begins the second half of them.
	suspect, split bool
}

// An Accumulator is safe for concurrent use. It never holds its lock while a caller's code runs.
type Accumulator struct {
	Settings
	config    driver.ProducerConfig
	opened    time.Time
	warnings  rate.Sometimes
	failure   sync.Once
	timer     *time.Timer   // fires at wakeAt
	recalls   chan struct{} // see [Accumulator.Recalls]
	refreshes chan struct{} // a topic is to be looked up

	mu         sync.Mutex
	err        error // why it takes no more records
	mode       Mode
	batchBytes int // falls when batches are refused for their size
	topics     map[string]*topic
	partitions []*partition
	claims     map[<-chan struct{}]*claim
	wakeAt     time.Time // zero if the driver has nothing to wake for
	turns      uint64
	// records and bytes count the unfinished writes. room, unless nil, is closed when they fall.
	records, bytes int
	room           chan struct{}
}

// New returns an accumulator in the mode [OneBatch].
func New(s Settings, config driver.ProducerConfig) *Accumulator {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	return &Accumulator{
		Settings: s, config: config, opened: time.Now(), batchBytes: min(s.BatchBytes, s.RecordBytes),
		warnings: rate.Sometimes{Interval: warnEvery}, timer: time.NewTimer(0),
		recalls: make(chan struct{}, 1), refreshes: make(chan struct{}, 1),
		topics: map[string]*topic{}, claims: map[<-chan struct{}]*claim{},
	}
}

// Produce is [driver.Producer.Produce].
func (a *Accumulator) Produce(ctx context.Context, r kafka.Record, done func(error)) error {
	if err := driver.Prepare(&r); err != nil {
		return err
	}
	size := headers.Size(r)
	if limit := min(a.RecordBytes, a.QueueBytes); size > limit {
		return driver.RefuseSize(r.Topic, size, limit)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	now := time.Now()
	if r.Timestamp.IsZero() {
		r.Timestamp = now
	}

	a.mu.Lock()
	for a.err == nil && (a.records >= a.queueRecords || a.bytes+size > a.QueueBytes) {
		if a.room == nil {
			a.room = make(chan struct{})
			a.wakeBy(now) // no batch can grow
		}
		room := a.room
		a.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
		now = time.Now()
		a.mu.Lock()
	}
	defer a.mu.Unlock()
	if a.err != nil {
		return a.err
	}
	a.records, a.bytes, a.turns = a.records+1, a.bytes+size, a.turns+1
	t := a.topic(r.Topic, now)
	p := a.choose(t, r.Partition, r.Key, now)
	w := p.newWrite()
	w.Key, w.Value, w.Headers, w.Timestamp = r.Key, r.Value, r.Headers, r.Timestamp
	w.done, w.asked, w.size, w.turn, w.claim = done, r.Partition, size, a.turns, a.claim(ctx)
	if p != nil {
		a.enqueue(p, w, now)
	} else if t.unrouted = append(t.unrouted, w); len(t.unrouted) == 1 {
		signal(a.refreshes)
	}
	return nil
}

// finish releases the lock, and tells the callers of writes that have their last Err.
func (a *Accumulator) finish(finished []*Write) {
	for _, w := range finished {
		a.records, a.bytes = a.records-1, a.bytes-w.size
		a.release(w.claim)
	}
	if a.room != nil && (len(finished) > 0 || a.err != nil) {
		close(a.room)
		a.room = nil
	}
	closed := errors.Is(a.err, driver.ErrProducerClosed)
	a.mu.Unlock()
	if closed {
		return
	}
	for _, w := range finished {
		w.done(w.Err)
		*w = Write{} // its neighbours may keep it alive
	}
}

// Trouble takes an error that is about no one write. A [driver.Fatal] one fails them all, and
// another is logged.
func (a *Accumulator) Trouble(err error) {
	if driver.Classify(err) == driver.Fatal {
		a.Fail(err)
		return
	}
	a.warnings.Do(func() { a.config.Log.Warn("waiting for Kafka", "error", err) })
}

// Fail ends the producer. Each write fails with err, unless it has been sent and turns out
// to be written.
func (a *Accumulator) Fail(err error) {
	a.failure.Do(func() {
		if a.config.OnFatal != nil {
			a.config.OnFatal(err)
		}
		a.mu.Lock()
		if a.err == nil {
			a.err = err
		}
		signal(a.recalls)
		a.finish(a.sweep())
	})
}

// Err returns why the producer has ended, or nil.
func (a *Accumulator) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err
}

// Shutdown does the work of [driver.Producer.Close] for a driver that stop tells to close its
// client, and that then closes stopped.
func (a *Accumulator) Shutdown(ctx context.Context, stop func(), stopped <-chan struct{}) error {
	a.failure.Do(func() {}) // what goes wrong from here on is no news
	a.mu.Lock()
	a.err = driver.ErrProducerClosed
	for _, c := range a.claims {
		c.stop()
	}
	a.finish(a.sweep())
	stop()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
		return errors.New("the Kafka producer did not close in time")
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
