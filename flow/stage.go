package flow

import (
	"sync"
	"time"
)

// A stage runs jobs on workers. mu guards its state and its jobs, and is never
// held while user code runs. Three kinds of goroutine meet here:
//
//   - whoever runs the step before submits jobs, and never waits (inbox.go);
//   - workers take jobs, attempt them and apply the verdict (worker.go);
//   - one emitter passes decided jobs on to the steps after (emitter.go).
type stage struct {
	stageConfig
	step     *step
	segment  *segment // of its output
	bounded  bool     // accepted jobs add no load
	async    bool     // calls end with a confirmation, not with their return
	bulk     *bulk    // nil unless calls take several jobs
	onFinish []func()
	// flush, if set, is called once when no job is left and none will come. It may submit more.
	flush   func()
	sorters []*sorter

	spares spares
	inbox  inbox

	mu           sync.Mutex
	jobs         jobList
	queue        scheduler
	lanes        lanes
	outbox       []*job
	load         int
	backPressure backPressure
	// broken holds the keys that lost an element to a revocation, each with the
	// last arrival that may still run: none must get ahead of the redelivery. It
	// is emptied whenever no partition is being revoked.
	broken map[Key]uint64
	gaps   gaps // with InOrder; belongs to the emitter

	hired, idle int
	rousing     bool // a worker is on its way to the queue
	work, emits sync.Cond

	alarm     *time.Timer
	alarmAt   time.Time
	gateUntil time.Time // zero unless a gate holds the attempts back
	gateWakes uint64

	feeders  int  // the steps and handlers that may yet submit
	halted   bool // it ends without waiting for its jobs
	finished bool
}

// newStage returns a stage that makes st's output.
func newStage(st *step) *stage {
	s := newSideStage(st)
	s.segment, s.feeders = st.segment, 1
	s.onFinish = []func(){st.end}
	st.inputEnded = func(int) { s.feederEnded() }
	st.onCancel = s.halt
	return s
}

// newSideStage returns a stage that works beside st's stream, as a handler's does.
func newSideStage(st *step) *stage {
	s := &stage{
		stageConfig: st.node.stage, step: st, queue: newScheduler(), broken: map[Key]uint64{},
		backPressure: backPressure{sources: st.sources}, onFinish: []func(){st.run.finishOne},
	}
	s.work.L, s.emits.L = &s.mu, &s.mu
	if s.inOrder {
		s.lanes, s.gaps = lanes{}, gaps{}
	}
	st.stage, st.partitionChanged = s, s.partitionChanged
	st.start = func() { st.run.spawn(st.name, s.emit) }
	return s
}

// await keeps the stage open until the functions in watchers are called.
func (s *stage) await(watchers *[]func()) {
	s.feeders++
	*watchers = append(*watchers, s.feederEnded)
}

func (s *stage) feederEnded() {
	s.lock()
	defer s.unlock()
	s.feeders--
	s.rouse()
	s.emits.Signal()
}

// submit holds j's scope and queues it, unless the stage takes no more. It is called
// inside the segment of the stage's input.
func (s *stage) submit(j *job) bool {
	s.weigh(j)
	s.track(j.scope, 1)
	if s.inbox.leave(j) {
		return true
	}
	s.lock()
	defer s.unlock()
	if !s.accept(j) {
		return false
	}
	// A bulk call's deadline runs from each arrival, so it must see them at once.
	if room := s.room(); room > 0 && s.bulk == nil && s.staffed() {
		s.inbox.open(room)
	}
	return true
}

// weigh notes j's load and its time of arrival.
func (s *stage) weigh(j *job) {
	rec := j.scope.rec
	if rec.joined() != nil {
		for _, member := range rec.joined().members {
			if !member.Scope.rec.partition.ledger.Credited {
				j.load++
			}
		}
	} else if !rec.partition.ledger.Credited {
		j.load = 1
	}
	if run := s.step.run; s.bulk != nil {
		j.extras, j.arrived = new(extras), run.clock.now()
	} else if run.observed {
		j.arrived = run.clock.coarse()
	}
}

// room is how much load may wait in the inbox without filling the buffer unseen.
func (s *stage) room() int { return min(inboxSize, s.buffer-s.load-1) }

func (s *stage) accept(j *job) bool {
	if s.halted || s.finished {
		s.track(j.scope, -1)
		return false
	}
	j.scope.Hold()
	s.admit(j)
	s.rouse()
	return true
}

func (s *stage) admit(j *job) {
	if j.scope.rec.has(flagResumed) {
		s.resume(j)
	}
	s.jobs.add(j)
	if s.inOrder {
		s.lanes.add(j)
	}
	s.addLoad(j)
	if s.doomed(j) {
		s.decide(j, verdict{fate: interrupted})
	} else {
		s.queue.add(j)
	}
}

func (s *stage) addLoad(j *job) {
	if s.load += int(j.load); s.load >= s.buffer && s.jobs.len >= s.minJobs() {
		s.backPressure.set(true)
	}
}

// relieve lets the sources go on once a quarter of the buffer is free.
func (s *stage) relieve() {
	if s.load <= s.buffer-s.buffer/4-1 || s.jobs.len < s.minJobs() {
		s.backPressure.set(false)
	}
}

// dropLoad leaves out a job that a bounded sink has accepted, until restoreLoad.
func (s *stage) dropLoad(j *job) {
	if s.bounded && j.load > 0 {
		s.load -= int(j.load)
		s.relieve()
	}
}

func (s *stage) restoreLoad(j *job) {
	if s.bounded && j.state == accepted && !s.finished {
		s.addLoad(j)
	}
}

// submitFailure is submit for a failure, which may come from any segment, and which a
// stop lets reach its handler.
func (s *stage) submitFailure(j *job) bool {
	j.scope.rec.mark(flagStarted)
	s.weigh(j)
	s.track(j.scope, 1)
	s.lock()
	accepted := s.accept(j)
	s.unlock()
	if accepted {
		return true
	}
	if j.scope.Revoked() {
		j.scope.rec.mark(flagAbandoned)
		return true
	}
	return false
}

// minJobs is how many jobs it takes to keep every worker busy.
func (s *stage) minJobs() int {
	if s.bulk != nil {
		return 2 * s.workers * s.bulk.size
	}
	return 2 * s.workers
}

// doomed reports whether a job that is not running must be left uncommitted.
// After a revocation, only begun records that need not wait go on.
func (s *stage) doomed(j *job) bool {
	if !j.scope.Revoked() {
		return false
	}
	last, broken := s.broken[j.scope.key]
	return (broken && j.arrival > last) || !j.scope.rec.has(flagStarted) || j.scope.expired() || j.attempts > 0 || !s.gateUntil.IsZero()
}

// decide sends j on its way out.
func (s *stage) decide(j *job, v verdict) {
	s.restoreLoad(j)
	j.state, j.fate, j.err = decided, v.fate, v.err
	if v.fate == interrupted {
		s.breakKey(j.scope.key, j.arrival)
	}
	// A failure keeps its key until it is known whether it stops the run.
	if v.fate != givenUp {
		s.queue.releaseKey(j)
	}
	if s.inOrder {
		s.outbox = s.lanes.release(j, s.outbox)
	} else {
		s.outbox = append(s.outbox, j)
	}
	s.emits.Signal()
}

func (s *stage) breakKey(key Key, lastToRun uint64) {
	if last, broken := s.broken[key]; key != 0 && (!broken || lastToRun < last) {
		s.broken[key] = lastToRun
	}
}

// refuseKey turns away the revoked elements with that key that have yet to arrive.
func (s *stage) refuseKey(key Key) {
	s.lock()
	defer s.unlock()
	s.breakKey(key, s.jobs.arrivals)
}

// evict decides, oldest first, the waiting jobs for which judge has a verdict.
func (s *stage) evict(judge func(*job) (verdict, bool)) {
	s.collect()
	var holders []*job
	for j := s.jobs.oldest; j != nil; j = j.newer {
		if j.state != queued && j.state != parked {
			continue
		}
		if v, ok := judge(j); ok {
			// Keys move on only once the queues are swept.
			if j.holdsKey {
				j.holdsKey = false
				holders = append(holders, j)
			}
			s.decide(j, v)
		}
	}
	s.queue.sweep()
	for _, j := range holders {
		j.holdsKey = true
		if j.fate != givenUp {
			s.queue.releaseKey(j)
		}
	}
	// A key's holder may be of another partition, and wait for hours yet.
	for j := s.jobs.oldest; j != nil; j = j.newer {
		if j.holdsKey {
			s.queue.unlinkDecided(j)
		}
	}
	s.rouse()
}

func (s *stage) evictDoomed() {
	s.evict(func(j *job) (verdict, bool) { return verdict{fate: interrupted}, s.doomed(j) })
}

// partitionChanged hears of a change to p, or with nil of the run's stop.
func (s *stage) partitionChanged(p *Partition) {
	revoked := p == nil || p.Revoked()
	if !revoked && s.bulk == nil {
		return
	}
	s.lock()
	defer s.unlock()
	if !revoked {
		s.bulk.starved[p] = struct{}{}
		s.rouse()
		return
	}
	if s.bulk != nil {
		delete(s.bulk.starved, p)
	}
	s.evictDoomed()
	if !s.step.run.partitions.anyRevoked() {
		clear(s.broken)
	}
}

// halt ends the stage without waiting for its running calls.
func (s *stage) halt() {
	s.lock()
	defer s.unlock()
	s.halted = true
	s.evict(func(*job) (verdict, bool) { return verdict{fate: unwanted}, true })
	s.work.Broadcast()
	s.emits.Signal()
}

// lock takes mu, for those who must see every job that was submitted.
func (s *stage) lock() {
	s.mu.Lock()
	s.collect()
}

func (s *stage) collect() { s.inbox.collect(s.admit) }

// unlock releases mu, and disposes of the results that came after the emitter left.
func (s *stage) unlock() {
	var late []*job
	if s.finished {
		late, s.outbox = s.outbox, nil
	}
	s.mu.Unlock()
	for _, j := range late {
		discard(j.scope)
		s.track(j.scope, -1)
		j.scope.Release()
	}
}
