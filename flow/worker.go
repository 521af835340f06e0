package flow

import (
	"context"
	"errors"
	"time"

	"github.com/eddy/eddy/internal/safeerr"
)

// rouse sends a worker to the queue if there is something to take. Each worker
// that takes a job rouses the next, so a burst wakes no more than it needs.
func (s *stage) rouse() {
	if s.staffed() || !s.runnable() {
		return
	}
	s.rousing = true
	if s.idle > 0 {
		s.work.Signal()
		return
	}
	s.hired++
	s.step.run.spawn(s.step.name, s.serve)
}

// staffed reports whether a job that arrived now would rouse no one: a worker is on
// its way to the queue, or all are busy and will come back to it.
func (s *stage) staffed() bool { return s.rousing || (s.idle == 0 && s.hired == s.workers) }

// runnable reports whether a worker has something to take. If not, the inbox is closed.
func (s *stage) runnable() bool {
	gated := !s.gateUntil.IsZero()
	if gated || s.queue.ready() == 0 {
		s.collect()
	}
	if s.halted || gated || s.queue.ready() == 0 {
		return false
	}
	return s.bulk == nil || s.batchIsDue()
}

// serve is a worker's loop.
func (s *stage) serve() {
	var jobs []*job
	s.mu.Lock()
	defer s.unlockUnlessExiting(&jobs)
	s.rousing = false
	for !s.finished && !s.halted {
		if !s.runnable() {
			s.idle++
			s.work.Wait()
			s.idle--
			s.rousing = false
			continue
		}
		if jobs = s.take(jobs[:0]); len(jobs) == 0 {
			continue
		}
		s.rouse()
		if granted, ok := s.passGates(jobs); ok && s.mustAsk() {
			s.attemptGuarded(jobs, granted)
		} else if ok {
			s.attemptAll(jobs, granted)
		}
		clear(jobs)
		jobs = jobs[:0]
	}
}

func (s *stage) attemptAll(jobs []*job, granted passes) {
	if s.bulk != nil {
		s.attemptBatch(jobs, granted)
	} else {
		s.attempt(jobs[0], granted)
	}
}

// unlockUnlessExiting ends serve. With jobs in hand, user code has called
// runtime.Goexit, and the lock is not held.
func (s *stage) unlockUnlessExiting(jobs *[]*job) {
	if len(*jobs) == 0 {
		s.unlock()
	}
}

// take appends the jobs of the next call.
func (s *stage) take(jobs []*job) []*job {
	for s.queue.ready() > 0 && (len(jobs) == 0 || s.bulk != nil && s.bulk.fits(jobs, s.queue.peek())) {
		if j := s.queue.take(); s.doomed(j) {
			s.decide(j, verdict{fate: interrupted})
		} else if !s.awaitsResumption(j) && (!s.limitsKeys || !s.restsKey(j)) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// passGates asks the gates, with the lock released. If they refuse, it has dealt with jobs.
func (s *stage) passGates(jobs []*job) (passes, bool) {
	if len(s.gates) == 0 {
		return nil, true
	}
	wakes := s.gateWakes
	s.mu.Unlock()
	granted, refusal := admit(s.gates, GateRequest{Step: s.step.name, Logger: s.step.log.logger, Wake: s.wakeGate})
	s.mu.Lock()
	if refusal.Err == nil && refusal.Wait <= 0 {
		return granted, true
	}

	revoked := false
	for _, j := range jobs {
		switch {
		case s.halted:
			s.decide(j, verdict{fate: unwanted})
		case refusal.Err != nil:
			s.decide(j, verdict{fate: givenUp, err: refusal.Err})
		case j.ejected != nil:
			s.decide(j, j.ejection(j.err))
		default:
			s.queue.putBack(j)
			revoked = revoked || j.scope.Revoked()
		}
	}
	if refusal.Err == nil && wakes == s.gateWakes {
		s.gateUntil = time.Now().Add(refusal.Wait)
		s.setAlarm(s.gateUntil)
		if revoked {
			s.evictDoomed()
		}
	}
	return nil, false
}

func (s *stage) wakeGate() {
	s.mu.Lock()
	defer s.unlock()
	s.gateWakes++
	s.gateUntil = time.Time{}
	s.rouse()
}

// attempt makes one call for j, with the lock released, and applies the verdict.
func (s *stage) attempt(j *job, granted passes) {
	ctx, release := s.begin(j, j.scope)
	attempt, watched, began := j.attempts, j.call, s.began(j)
	s.mu.Unlock()

	ctx, done := s.step.run.observeAttempt(ctx, s.step.name)
	heard := audience{granted, began, done}
	if s.async {
		s.send(ctx, newDelivery(s, j, attempt, heard))
		return
	}
	err := call(ctx, j.task, nil)
	v := s.judge(j, attempt, err, s.report(j.scope, err, heard))
	if watched != nil {
		watched.cancel()
	}
	release()

	s.mu.Lock()
	s.apply(j, v)
}

func call(ctx context.Context, t task, confirm func(error)) (err error) {
	defer capture(&err)
	return safeerr.Of(t.attempt(ctx, confirm))
}

// begin counts an attempt for j, and returns the context for a call in scope.
func (s *stage) begin(j *job, scope Scope) (context.Context, context.CancelFunc) {
	s.count(j)
	ctx, release := scope.rec.ctx(), context.CancelFunc(func() {})
	if s.timeout > 0 {
		ctx, release = context.WithTimeout(ctx, s.timeout)
	}
	if j.attempts == 1 && s.timeout == 0 && scope.key == scope.rec.key {
		ctx = (*firstAttempt)(scope.rec)
	} else {
		ctx = &attemptContext{ctx, scope, j.attempts}
	}
	run := s.step.run
	if !run.observed || s.async {
		return ctx, release
	}
	j.call = newWatchedCall(ctx, scope, run.clock.now())
	if !s.interruptible() {
		return ctx, release
	}
	if j.ejected != nil { // while it was at the gates, with no call to cancel
		j.call.cancel()
	}
	return j.call, release
}

// interruptible reports whether Eject may cancel a call: a bulk call serves other
// records too, and an asynchronous sink may be half way through a write.
func (s *stage) interruptible() bool { return !s.async && s.bulk == nil }

func (s *stage) count(j *job) {
	j.attempts++
	j.scope.rec.mark(flagStarted)
	if s.retries && s.async {
		j.extend() // the confirmation is judged beside the worker
	}
}

// report tells gates and observers how a call ended, and whether a gate excuses it.
func (s *stage) report(scope Scope, err error, to audience) (excused bool) {
	if run := s.step.run; run.hooks.Attempted != nil {
		run.hooks.Attempted(s.step.name, run.clock.now()-to.began, err)
	}
	if to.done != nil {
		to.done(err)
	}
	if err != nil && scope.Revoked() {
		err = ErrNotAttempted
	}
	return to.gates.report(err)
}

// judge decides what follows an attempt. It runs user code, so the lock is not held.
func (s *stage) judge(j *job, attempt int, err error, isExcused bool) verdict {
	switch {
	case err == nil:
		return verdict{fate: succeeded}
	case s.step.catches && errors.Is(err, ErrDecline):
		return verdict{fate: givenUp, err: err}
	case j.scope.Revoked():
		return verdict{fate: interrupted}
	case isExcused:
		return verdict{fate: excused, err: err}
	case !s.retries:
		return verdict{fate: givenUp, err: err}
	}

	if j.extras == nil {
		s.mu.Lock()
		j.extend()
		s.mu.Unlock()
	}
	delay, again, err := s.next(j, err)
	if !again {
		if fault := j.backoff.Err(); fault != nil {
			err = errors.Join(err, fault)
		}
		return verdict{fate: givenUp, err: err}
	}
	v := verdict{fate: retried, err: err, delay: delay}
	s.announceRetry(j, attempt, v)
	return v
}

func (s *stage) announceRetry(j *job, attempt int, v verdict) {
	input := j.task.input()
	f := s.step.describe(j.scope, input, v.err, attempt)
	s.step.log.retrying(f, v.delay)
	hooks := &s.step.run.hooks
	if handled, ok := input.(Failure); ok && s.step.catches {
		if hooks.Handled != nil {
			hooks.Handled(handled, s.step.name, v.err)
		}
	} else if hooks.Retrying != nil {
		hooks.Retrying(f, v.delay)
	}
}

// apply acts on a verdict.
func (s *stage) apply(j *job, v verdict) {
	var now time.Time
	if v.fate == retried {
		now = time.Now()
	}
	s.applyAt(j, v, now)
}

// applyAt is apply with a given time to count a delay from.
func (s *stage) applyAt(j *job, v verdict, now time.Time) {
	if j.call = nil; s.limitsKeys && v.fate == succeeded {
		s.endStreak(j)
	}
	if j.ejected != nil && (v.fate == retried || v.fate == excused || v.fate == givenUp) {
		v = j.ejection(v.err)
	}
	switch {
	case v.fate == pending:
		j.state, j.awaited = accepted, true
		s.dropLoad(j)
		s.queue.releaseKey(j)
	case v.fate != retried && v.fate != excused:
		s.decide(j, v)
	case j.scope.Revoked():
		s.decide(j, verdict{fate: interrupted})
	case s.halted:
		s.decide(j, verdict{fate: unwanted})
	default:
		s.tryAgain(j, v, now)
	}
}

func (s *stage) tryAgain(j *job, v verdict, now time.Time) {
	s.restoreLoad(j)
	j.err = v.err
	if !j.holdsKey {
		// An asynchronous sink freed the key on acceptance, so j waits for no one.
		j.scope.key, j.holdsKey = 0, true
	}
	if v.fate == excused {
		j.attempts--
		s.collect() // or repeats could keep new jobs from their turn
		s.queue.requeue(j)
		return
	}
	if j.extend(); j.since == 0 {
		j.since = now.UnixMilli()
	}
	s.park(j, now.Add(v.delay))
}

// setAlarm has ring called no later than at.
func (s *stage) setAlarm(at time.Time) {
	if at.IsZero() || s.finished || (!s.alarmAt.IsZero() && !at.Before(s.alarmAt)) {
		return
	}
	s.alarmAt = at
	if s.alarm == nil {
		s.alarm = time.AfterFunc(time.Until(at), s.ring)
	} else {
		s.alarm.Reset(time.Until(at))
	}
}

func (s *stage) ring() {
	s.lock()
	defer s.unlock()
	now := time.Now()
	s.alarmAt = time.Time{}
	s.queue.unpark(now)
	if !s.gateUntil.After(now) {
		s.gateUntil = time.Time{}
	}
	s.setAlarm(s.queue.nextDue())
	s.setAlarm(s.gateUntil)
	s.rouse()
}
