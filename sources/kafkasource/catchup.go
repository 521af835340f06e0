package kafkasource

import (
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/wait"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

const (
	// readAhead is how many bytes wait for the dispatcher, in all partitions together. A pause
	// costs a fetch, so each gets at least leastReadAhead.
	readAhead, leastReadAhead = 8 << 20, 1 << 20
	// blockedPoll is how soon a partition is offered again whose keys had no room.
	blockedPoll = 2 * time.Millisecond
	// keepConsumer is how long an unused consumer stays open.
	keepConsumer = 30 * time.Second
)

// A catchUpReader reads the log again for keys that were set aside and now move. It has a
// consumer of its own, outside the group, and belongs to one goroutine.
type catchUpReader struct {
	life       *lifetime
	topics     *topics
	current    *currentMembership
	ledger     *ledger.Ledger
	dispatcher *dispatcher
	cuts       *cutFinder

	consumer driver.Consumer // nil while it is not needed
	used     time.Time
	windows  map[driver.TopicPartition]*window
}

// A window holds all of a partition's records from one offset up to, but not including, another.
type window struct {
	of       *assignment
	from, to int64
	records  []kafka.Record
	bytes    int
	// entries describe the first records.
	entries []ledger.LateEntry
	// logStart, if it is beyond to, says that the records between were deleted.
	logStart int64
	// epoch is the partition's when the window was begun. It may have been cut by the time that there is another.
	epoch    int32
	fetching bool
	wanted   bool
}

func sizeInWindow(r *kafka.Record) int {
	const overhead = 160 // or a window of empty records would never fill
	return overhead + driver.Size(r)
}

// advance drops the records before offset.
func (w *window) advance(offset int64) {
	for len(w.records) > 0 && w.records[0].Offset < offset {
		w.bytes -= sizeInWindow(&w.records[0])
		w.records[0], w.records = kafka.Record{}, w.records[1:]
		w.entries = w.entries[min(1, len(w.entries)):]
	}
	w.from = offset
}

func (r *catchUpReader) run() {
	defer r.close()
	for patience := idlePoll; r.life.reading.Err() == nil; {
		wanted := r.aim()
		if len(wanted) == 0 {
			if r.consumer != nil && time.Since(r.used) > keepConsumer {
				r.close()
			}
			r.rest()
			continue
		}
		if err := r.fetch(patience); err != nil {
			r.life.report("reading the records that were set aside", err)
		}
		patience = blockedPoll
		if r.dispatcher.catchUp(wanted) {
			patience = 0
		}
	}
}

// rest looks again soon after work, since a key's next round follows as soon as its last has settled.
func (r *catchUpReader) rest() {
	pause := wait.UntilBeat(dormantPoll)
	if r.ledger.Idle() != nil {
		pause = wait.UntilBeat(idleReview)
	}
	if r.consumer != nil {
		pause = min(max(time.Since(r.used)/4, blockedPoll), idlePoll)
	}
	wait.For(r.life.reading, pause)
}

func (r *catchUpReader) close() {
	if r.consumer != nil {
		_ = r.consumer.Close() // it is in no group
	}
	r.consumer, r.windows = nil, nil
}

// aim moves each window to where its partition's keys want to go on, and returns those that are wanted.
func (r *catchUpReader) aim() (wanted []*window) {
	assignments := r.current.Load().assignments
	for id, w := range r.windows {
		if assignments[id] != w.of {
			r.close() // the topic may have been recreated, which a new client knows nothing of
			break
		}
	}
	for id, a := range assignments {
		from, wants := a.ledger.CatchUpFrom()
		wants = wants && !a.state.restoring()
		w := r.windows[id]
		if w != nil {
			w.wanted = wants
		}
		if !wants || !r.open() {
			continue
		}
		if epoch, _ := a.ledger.History(); w == nil || from < w.from || from > w.to || epoch != w.epoch {
			w = &window{of: a, from: from, to: from, epoch: epoch, wanted: true}
			r.windows[id] = w
		}
		w.advance(from)
		wanted = append(wanted, w)
	}
	r.steer(max(leastReadAhead, readAhead/max(1, len(wanted))))
	return wanted
}

func (r *catchUpReader) open() bool {
	if r.used = time.Now(); r.consumer != nil {
		return true
	}
	consumer, err := open.Consumer(r.topics.cluster, driver.ConsumerConfig{Uncommitted: r.topics.uncommitted, Log: r.life.log})
	if err != nil {
		r.life.fail(err)
		return false
	}
	r.consumer, r.windows = consumer, map[driver.TopicPartition]*window{}
	return true
}

// steer pauses the partitions whose windows are full, and resumes the wanted ones that have room.
func (r *catchUpReader) steer(limit int) {
	pause, resume := map[driver.TopicPartition]driver.Position{}, map[driver.TopicPartition]driver.Position{}
	for id, w := range r.windows {
		at := driver.Position{Offset: w.to, Epoch: driver.Unknown}
		switch {
		case w.fetching && (w.bytes >= limit || w.logStart > w.to):
			w.fetching, pause[id] = false, at
		case !w.fetching && w.wanted && w.bytes <= limit/2 && w.logStart <= w.to:
			w.fetching, resume[id] = true, at
		}
	}
	if len(pause) > 0 {
		r.consumer.Pause(pause)
	}
	if len(resume) > 0 {
		r.consumer.Resume(resume)
	}
}

func (r *catchUpReader) fetch(patience time.Duration) error {
	batches, err := r.consumer.Poll(patience, burst)
	for i := range batches {
		b := &batches[i]
		switch w := r.windows[b.TopicPartition]; {
		case w == nil || !w.fetching || w.logStart > w.to:
		case b.First() < w.to || isRewritten(w.of, b):
			r.consumer.Pause(map[driver.TopicPartition]driver.Position{b.TopicPartition: b.Next})
			delete(r.windows, b.TopicPartition)
			r.noteCut(w.of)
			wait.For(r.life.reading, retryPause)
		case b.First() > w.to && b.Start > w.to:
			w.logStart = min(b.Start, b.First())
		default:
			w.to = b.Next.Offset
			for _, record := range b.Records {
				w.records, w.bytes = append(w.records, record), w.bytes+sizeInWindow(&record)
			}
		}
	}
	return err
}

// isRewritten reports whether a batch has replaced records that the poller has read.
func isRewritten(a *assignment, b *driver.Batch) bool {
	epoch, upTo := a.ledger.History()
	return len(b.Records) > 0 && b.Next.Epoch > epoch && b.First() < upTo
}

// noteCut has the poller replace the assignment. It may not find the cut itself for long, as while the partition is paused.
func (r *catchUpReader) noteCut(a *assignment) {
	epoch, upTo := a.ledger.History()
	if at, err := r.cuts.find(a.id, ledger.Cut{To: upTo, Epoch: epoch}); err != nil {
		r.life.warn("could not find where the log was cut", "partition", a.id, "error", err)
	} else if at < upTo {
		a.ledger.NoteCut(at)
	}
}
