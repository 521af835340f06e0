package flow

import "sync"

// An inbox lets the step before a stage leave jobs without taking the stage's lock,
// for which it would compete with the workers. It is open only while a worker is bound
// to come for them, and whoever collects them closes it.
//
// It is opened and collected with the stage's lock held.
type inbox struct {
	_    cacheLinePad
	mu   sync.Mutex
	room int // for load; zero while it is closed
	jobs []*job
	_    cacheLinePad

	// The stage's lock guards these.
	isOpen    bool
	collected []*job
}

// A cacheLinePad keeps apart the fields that different cores write.
type cacheLinePad [64]byte

// inboxSize bounds how long collecting keeps the stage locked.
const inboxSize = 512

func (b *inbox) open(room int) {
	b.mu.Lock()
	b.room, b.isOpen = room, true
	b.mu.Unlock()
}

// leave holds j's scope and keeps j, if there is room. A revocation collects, so a
// revoked job that came after it must go to the stage itself.
func (b *inbox) leave(j *job) bool {
	b.mu.Lock()
	load := max(1, int(j.load))
	taken := load <= b.room && !j.scope.Revoked()
	if taken {
		j.scope.Hold()
		b.room -= load
		b.jobs = append(b.jobs, j)
	}
	b.mu.Unlock()
	return taken
}

// collect closes the inbox and hands its jobs to admit, oldest first.
func (b *inbox) collect(admit func(*job)) {
	if !b.isOpen {
		return
	}
	b.mu.Lock()
	b.room, b.isOpen = 0, false
	b.jobs, b.collected = b.collected[:0], b.jobs
	b.mu.Unlock()
	for _, j := range b.collected {
		admit(j)
	}
	clear(b.collected)
}
