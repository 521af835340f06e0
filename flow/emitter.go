package flow

import "slices"

// emit is the emitter's loop.
func (s *stage) emit() {
	var batch []*job
	for {
		s.mu.Lock()
		s.retire(batch)
		s.mu.Unlock()
		s.recycle(batch)

		s.mu.Lock()
		for len(s.outbox) == 0 && !s.halted && (s.feeders > 0 || s.jobs.len > 0) {
			s.emits.Wait()
		}
		if flush := s.flush; len(s.outbox) == 0 && flush != nil && !s.halted {
			s.flush, batch = nil, batch[:0]
			s.mu.Unlock()
			flush()
			continue
		}
		if len(s.outbox) == 0 {
			break
		}
		batch, s.outbox = s.outbox, batch[:0]
		s.mu.Unlock()

		for jobs := range slices.Chunk(batch, 32) {
			s.passOnAll(jobs)
		}
		s.step.endPass()
	}

	s.finished = true
	s.backPressure.set(false)
	if s.alarm != nil {
		s.alarm.Stop()
	}
	s.work.Broadcast()
	s.mu.Unlock()
	s.segment.do(func() {
		for _, watcher := range s.onFinish {
			watcher()
		}
	})
}

func (s *stage) passOnAll(jobs []*job) {
	// Jobs that have waited are out of the cache. Here their misses overlap; below, each atomic write would wait one out.
	for _, j := range jobs {
		j.scope.rec.flags.Load()
	}
	for _, j := range jobs {
		if s.step.run.guarded() && j.fate != interrupted {
			s.passOnGuarded(j)
		} else {
			s.passOn(j)
		}
		s.track(j.scope, -1)
		j.scope.Release()
	}
}

func (s *stage) passOn(j *job) {
	s.segment.enter()
	defer s.segment.leave() // also after runtime.Goexit
	s.step.beginPass()
	if j.fate == interrupted || j.scope.expired() || s.gaps.precede(j.scope) {
		j.scope.rec.mark(flagAbandoned)
	} else {
		j.task.conclude(s.step)
	}
	if s.inOrder && j.scope.rec.has(flagAbandoned) {
		s.gaps.add(j.scope)
	}
}

// retire forgets the jobs that were passed on.
func (s *stage) retire(batch []*job) {
	for _, j := range batch {
		if j.holdsKey {
			if j.scope.Revoked() && j.scope.rec.has(flagAbandoned) {
				s.breakKey(j.scope.key, j.arrival)
			}
			s.queue.releaseKey(j)
		}
		s.jobs.remove(j)
		s.load -= int(j.load)
	}
	s.relieve()
	s.rouse()
}

// recycle empties a retired batch. Nothing refers to a job that succeeded, unless it
// was in a bulk call. One that was awaited has left the cache, and new memory is faster.
func (s *stage) recycle(batch []*job) {
	for _, j := range batch {
		if j.fate == succeeded && s.bulk == nil && !j.awaited {
			s.spares.keep(j)
		}
	}
	clear(batch)
}
