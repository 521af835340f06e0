package kafkasource

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gammazero/deque"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
	"github.com/eddy/eddy/sources/kafkasource/internal/packed"
)

// pagesAhead hold about one fetch, which keeps a fast pipeline busy while the next is on its way.
const pagesAhead = 96

type delayed struct {
	record kafka.Record
	key    flow.Key
	due    time.Time
}

// A queue holds what the poller has for the dispatcher. Credit bounds it.
type queue struct {
	// changed receives when there may be something new to take.
	changed chan struct{}
	hasTask atomic.Bool

	mu     sync.Mutex
	ready  deque.Deque[*page] // in order of polling
	spares []*page
	// waiting holds the records of retry topics until they are due.
	waiting map[*assignment]*deque.Deque[delayed]
	notices []Rebalance
	// tasks run on the dispatcher, between records.
	tasks []func()
	// finished is true once a backfill has nothing more to read.
	finished bool
}

func newQueue() *queue {
	return &queue{changed: make(chan struct{}, 1), waiting: map[*assignment]*deque.Deque[delayed]{}}
}

func (q *queue) unlockAndWake() {
	q.mu.Unlock()
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// add takes the records whose entries are not to be skipped. One of a retry topic waits until its
// entry's time, and until those before it are due.
func (q *queue) add(a *assignment, records []kafka.Record, entries []ledger.Entry, keys []flow.Key, borrowed bool) {
	if len(records) == 0 {
		return
	}
	q.mu.Lock()
	defer q.unlockAndWake()
	for i := range records {
		switch e := &entries[i]; {
		case e.Skip:
		case a.route.isRetry():
			q.delay(a, delayed{records[i], keys[i], e.Since}, borrowed)
		default:
			q.push(a, &records[i], keys[i], borrowed)
		}
	}
}

func (q *queue) delay(a *assignment, d delayed, borrowed bool) {
	if borrowed {
		driver.CopyBytes(&d.record)
	}
	if q.waiting[a] == nil {
		q.waiting[a] = new(deque.Deque[delayed])
	}
	q.waiting[a].PushBack(d)
}

func (q *queue) push(a *assignment, r *kafka.Record, key flow.Key, borrowed bool) {
	if size := packed.Size(r); q.ready.Len() == 0 || !q.ready.Back().fits(size) {
		q.ready.PushBack(q.emptyPage(size))
	}
	q.ready.Back().add(a, r, key, borrowed)
}

func (q *queue) emptyPage(size int) *page {
	last := len(q.spares) - 1
	if last < 0 || size > pageSize {
		return newPage(max(size, pageSize))
	}
	p := q.spares[last]
	q.spares[last], q.spares = nil, q.spares[:last]
	return p
}

// recycle takes back a page that the dispatcher has emptied.
func (q *queue) recycle(p *page) {
	if !p.reusable() {
		return
	}
	p.reset()
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.spares) < pagesAhead {
		q.spares = append(q.spares, p)
	}
}

// pages returns how many wait for the dispatcher.
func (q *queue) pages() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready.Len()
}

// drop frees an assignment's records at once, since their credit has come back.
func (q *queue) drop(a *assignment) {
	q.mu.Lock()
	defer q.unlockAndWake()
	delete(q.waiting, a)
	var before deque.Deque[*page]
	before, q.ready = q.ready, before
	for p := range before.Iter() {
		if !slices.Contains(p.assignments, a) {
			q.ready.PushBack(p)
			continue
		}
		for next := (arrival{}); len(p.assignments) > 1 && p.take(&next); {
			if next.assignment != a {
				var r kafka.Record
				next.packed.Unpack(&r)
				q.push(next.assignment, &r, next.key, true)
			}
		}
	}
}

func (q *queue) addNotice(change Rebalance) {
	q.mu.Lock()
	defer q.unlockAndWake()
	q.notices = append(q.notices, change)
}

func (q *queue) takeNotices() []Rebalance {
	q.mu.Lock()
	defer q.mu.Unlock()
	notices := q.notices
	q.notices = nil
	return notices
}

func (q *queue) addTask(task func()) {
	q.mu.Lock()
	defer q.unlockAndWake()
	q.tasks = append(q.tasks, task)
	q.hasTask.Store(true)
}

// takeTasks costs one load if there is none.
func (q *queue) takeTasks() []func() {
	if !q.hasTask.Load() {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.hasTask.Store(false)
	tasks := q.tasks
	q.tasks = nil
	return tasks
}

func (q *queue) finish() {
	q.mu.Lock()
	defer q.unlockAndWake()
	q.finished = true
}

// take adds the records that are due, and returns the oldest page or nil. again is when to look
// next, unless it is zero. While held, it takes nothing.
func (q *queue) take(held bool) (oldest *page, again time.Time, finished bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.Len() == 0 && len(q.waiting) == 0 {
		return nil, again, q.finished
	}
	if held {
		return nil, time.Now().Add(idlePoll), false // nothing tells of the end of a pause
	}
	for a, records := range q.waiting {
		for now := time.Now(); records.Len() > 0 && !records.Front().due.After(now); {
			d := records.PopFront()
			q.push(a, &d.record, d.key, false)
		}
		if records.Len() == 0 {
			delete(q.waiting, a)
		} else if due := records.Front().due; again.IsZero() || due.Before(again) {
			again = due
		}
	}
	if q.ready.Len() > 0 {
		oldest = q.ready.PopFront()
	}
	return oldest, again, false
}
