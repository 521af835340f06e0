package work

import (
	"errors"
	"sync/atomic"
	"time"
)

// ErrUnavailable is the handler's failure.
var ErrUnavailable = errors.New("the service is unavailable")

// A Tally is the handler of the Kafka rows, and the account of its calls. It is safe
// for concurrent use, and keeps one bit a record unless the job fails or times them.
type Tally struct {
	job                              Job
	handled, disordered, first, last atomic.Int64
	seen                             []atomic.Uint64
	latest, attempts                 []atomic.Int32
	done                             []atomic.Int64
	// live is true once a record beyond an outage's backlog has come.
	live atomic.Bool
}

// NewTally returns an empty tally.
func NewTally(job Job) *Tally {
	t := &Tally{job: job, seen: make([]atomic.Uint64, job.Records/64+1)}
	if job.Keys < job.Records || job.Outage.Keys > 0 { // or no key has an order to keep
		t.latest = make([]atomic.Int32, job.Keys)
	}
	if job.FailFrom > 0 {
		t.attempts = make([]atomic.Int32, job.Records)
	}
	if job.Timed {
		t.done = make([]atomic.Int64, job.Records)
	}
	return t
}

// Begin starts the clock, unless it is running.
func (t *Tally) Begin() {
	if t.first.Load() == 0 {
		t.first.CompareAndSwap(0, time.Now().UnixNano())
	}
}

// Handle makes one attempt at a record.
func (t *Tally) Handle(value []byte) error { return t.HandleID(ID(value)) }

// HandleID is Handle for the record with a number.
func (t *Tally) HandleID(id int) error {
	t.Begin()
	if t.job.Delay > 0 {
		time.Sleep(t.job.Delay)
	}
	if t.job.Fails(id) && t.attempts[id].Add(1) <= Failures {
		return ErrUnavailable
	}
	t.Note(id)
	return nil
}

// Note records a success.
func (t *Tally) Note(id int) {
	t.seen[id/64].Or(1 << (id % 64))
	if t.latest != nil && int(t.latest[t.job.Key(id)].Swap(int32(id))) > id {
		t.disordered.Add(1)
	}
	if t.job.Timed {
		t.done[id].Store(time.Now().UnixNano())
	}
	t.Count()
}

// Count records a success whose content is checked elsewhere.
func (t *Tally) Count() { t.Add(1) }

// Add records n such successes.
func (t *Tally) Add(n int) {
	// One of several processes cannot know which record is its last.
	if int(t.handled.Add(int64(n))) == t.job.Records || t.job.Processes > 1 {
		t.last.Store(time.Now().UnixNano())
	}
}

// Handled returns the number of successes.
func (t *Tally) Handled() int { return int(t.handled.Load()) }

// Report returns the results.
func (t *Tally) Report() Report {
	r := Report{Handled: t.Handled(), Disordered: int(t.disordered.Load()), First: t.first.Load(), Last: t.last.Load()}
	for id := range t.job.Records {
		if t.seen[id/64].Load()&(1<<(id%64)) != 0 {
			r.Distinct++
			r.Sum += id
		}
	}
	for id := range t.done {
		r.Done = append(r.Done, t.done[id].Load())
	}
	return r
}
