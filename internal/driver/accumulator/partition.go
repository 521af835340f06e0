package accumulator

import (
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/headers"
)

// A broker checks no sequence number on a producer's first batch for a partition, nor once it has
// forgotten the producer. A second batch could then be written although the first failed. So
// one record goes alone, unless the broker has confirmed another within trustFor.
const trustFor = time.Minute

// librdkafka sends a partition's next batch early if fewer than fewRecords are on the wire. Should
// the first then fail and the next succeed, it never asks about the first again, and no one can tell
// whether that was written. So a client is given nothing behind what may become so short a batch.
const fewRecords = 5

// A partition with this many batches queued has a backlog.
const backlogBatches = 2

// framing is left free in a batch of several records. It covers the batch's header, and that of
// the request, which librdkafka counts too.
const framing = 512

// batchRoom is the limit on the shares of a batch's writes.
func (a *Accumulator) batchRoom() int { return a.batchBytes - framing }

// share is the most that w adds to a batch.
func (w *Write) share() int { return headers.SizeAmongOthers(w.size) }

// A Mode says how much of a partition the driver may hold at once.
type Mode int

const (
	// OneBatch is for a client that goes on after a refused batch. It gets a partition's next
	// batch only when it has reported the last.
	OneBatch Mode = iota
	// Pipelined is for a client that halts at a refused batch, and so can be given more before
	// it has reported.
	Pipelined
	// Suspects gives out nothing but records that were refused together, one at a time.
	Suspects
)

// A Batch is the next writes of one partition, in order. The driver must report each of them.
type Batch struct {
	driver.TopicPartition
	Writes []*Write
}

type partition struct {
	driver.TopicPartition
	topic *topic

	fresh []Write // those that newWrite has yet to give out
	queue []*Write
	bytes int       // the shares of queue
	due   time.Time // when queue has lingered enough

	sent       int       // the writes that the driver has yet to report
	sentBytes  int       // of those
	extensible bool      // they can make no batch of under fewRecords, so more may follow them
	batchBytes int       // the limit under which they were sent
	confirmed  time.Time // when this client last wrote here
	// reports holds the first failure and every report after it, until none is left to come.
	reports []*Write
	// After trouble, nothing is sent before retryAt.
	failures int
	retryAt  time.Time
}

// newWrite returns an empty write for p, which may be nil. A partition's writes lie side by side, since
// by the time that they are sent and reported they have left the cache.
func (p *partition) newWrite() (w *Write) {
	const most = 64
	if p == nil {
		return new(Write)
	}
	if len(p.fresh) == 0 {
		p.fresh = make([]Write, min(1+p.sent+len(p.queue), most))
	}
	w, p.fresh = &p.fresh[0], p.fresh[1:]
	return w
}

func (p *partition) setQueue(queue []*Write) {
	p.queue, p.bytes = queue, 0
	for _, w := range queue {
		p.bytes += w.share()
	}
}

func (p *partition) hasSuspects() bool { return len(p.queue) > 0 && p.queue[0].suspect }

func (a *Accumulator) enqueue(p *partition, w *Write, now time.Time) {
	w.partition = p
	p.queue, p.bytes = append(p.queue, w), p.bytes+w.share()
	switch full := p.bytes >= a.batchRoom() || len(p.queue) >= a.batchRecords; {
	case full:
		p.due = now
	case len(p.queue) == 1:
		p.due = now.Add(a.Linger)
	case len(p.queue) != fewRecords:
		return
	}
	a.schedule(p)
}

// maySend reports whether only time stands between p's queue and the driver.
func (a *Accumulator) maySend(p *partition) bool {
	switch {
	case len(p.queue) == 0 || len(p.reports) > 0 || p.topic.count == 0:
		return false
	case a.mode == Pipelined:
		return p.sent == 0 || p.extensible && len(p.queue) >= fewRecords && a.countFitting(p, p.queue[:fewRecords]) == fewRecords
	default:
		return p.sent == 0 && (a.mode == OneBatch || p.hasSuspects())
	}
}

// countSmall returns how many of the first writes are such that a batch has room for fewRecords of them.
func (a *Accumulator) countSmall(writes []*Write) int {
	if a.batchRecords < fewRecords {
		return 0
	}
	if i := slices.IndexFunc(writes, func(w *Write) bool { return w.share() > a.batchRoom()/fewRecords }); i >= 0 {
		return i
	}
	return len(writes)
}

// countFitting returns how many of the first writes are small, and fit in one batch with all that p has sent.
func (a *Accumulator) countFitting(p *partition, writes []*Write) int {
	writes, bytes := writes[:max(0, min(len(writes), a.batchRecords-p.sent))], p.sentBytes
	for i, w := range writes {
		if bytes += w.share(); bytes > a.batchRoom() {
			return a.countSmall(writes[:i])
		}
	}
	return a.countSmall(writes)
}

func (a *Accumulator) schedule(p *partition) {
	switch {
	case !a.maySend(p):
	case p.retryAt.After(p.due) || a.room != nil:
		a.wakeBy(p.retryAt)
	default:
		a.wakeBy(p.due)
	}
}

var longAgo = time.Unix(1, 0)

func (a *Accumulator) wakeBy(at time.Time) {
	if at.IsZero() {
		at = longAgo
	}
	if a.wakeAt.IsZero() || at.Before(a.wakeAt) {
		a.wakeAt = at
		a.timer.Reset(time.Until(at))
	}
}

// Ready receives when it is time to call [Accumulator.Take].
func (a *Accumulator) Ready() <-chan time.Time { return a.timer.C }

// Take returns all that may be sent. Once one partition has lingered enough the others go
// with it, so that they can share a request.
func (a *Accumulator) Take() (batches []Batch) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.wakeAt = time.Time{}
	for _, p := range a.partitions {
		if a.maySend(p) && !p.retryAt.After(now) {
			n := a.batchLength(p, now)
			batches = append(batches, Batch{p.TopicPartition, p.queue[:n:n]})
			for _, w := range p.queue[:n] {
				p.bytes, p.sentBytes = p.bytes-w.share(), p.sentBytes+w.share()
			}
			p.sent, p.batchBytes, p.due = p.sent+n, a.batchBytes, now
			// Of more than one batch, the last may be short.
			p.extensible = n >= fewRecords && a.countSmall(p.queue[:n]) == n && p.sent <= a.batchRecords && p.sentBytes <= a.batchRoom()
			p.queue = p.queue[n:]
			if len(p.queue) == 0 {
				p.queue = make([]*Write, 0, n)
			}
		}
		a.schedule(p)
	}
	return batches
}

func (a *Accumulator) batchLength(p *partition, now time.Time) int {
	if p.sent == 0 && now.Sub(p.confirmed) > trustFor {
		p.confirmed = time.Time{}
	}
	if p.confirmed.IsZero() || a.mode == Suspects {
		return 1
	}
	if a.mode == Pipelined {
		// More than a batch ends the handing over until all is reported, so only a backlog goes at once.
		if p.bytes >= backlogBatches*a.batchBytes {
			if n := a.countSmall(p.queue); n >= fewRecords {
				return n
			}
		}
		if n := a.countFitting(p, p.queue); n >= fewRecords {
			return n
		}
	}
	first := p.queue[0]
	n, bytes := 1, first.share()
	for _, w := range p.queue[1:min(len(p.queue), a.batchRecords)] {
		if bytes += w.share(); bytes > a.batchRoom() || w.split || w.suspect != first.suspect {
			break
		}
		n++
	}
	return n
}

// Restart is for a driver that is about to open a client, has reported every write, and can halt
// at a refused batch. It returns the new client's mode, and the limit on its batches.
func (a *Accumulator) Restart() (mode Mode, batchBytes int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mode, a.wakeAt = Pipelined, time.Time{}
	if slices.ContainsFunc(a.partitions, (*partition).hasSuspects) {
		a.mode = Suspects
	}
	for _, p := range a.partitions {
		p.confirmed = time.Time{}
		a.schedule(p)
	}
	select {
	case <-a.recalls:
	default:
	}
	return a.mode, a.batchBytes
}

// HasSuspects reports whether the mode [Suspects] has more to give out.
func (a *Accumulator) HasSuspects() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.ContainsFunc(a.partitions, (*partition).hasSuspects)
}
