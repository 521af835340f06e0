package flow

import "sync"

// A stage keeps spareChains chains of chainLength emptied jobs for good.
const (
	chainLength = 64
	spareChains = 2 * defaultBuffer / chainLength
)

// A reusable task can be emptied, to hold another element.
type reusable interface{ reset() }

// A pooled task goes back to a pool of its own.
type pooled interface{ recycle() }

// spares carry emptied jobs from a stage's emitter back to the step before it. They
// travel in chains, linked by behind, so that most cost no synchronisation.
type spares struct {
	mu sync.Mutex // guards chains
	// chains is a stack, since the latest is likeliest to be in the cache.
	chains []*job

	// The emitter owns these.
	filling *job
	length  int

	_     cacheLinePad
	ready *job // belongs to the segment of the stage's input
}

// keep takes a job to which nothing refers any more.
func (s *spares) keep(j *job) {
	r, ok := j.task.(reusable)
	if !ok {
		if p, ok := j.task.(pooled); ok {
			p.recycle()
		}
		return
	}
	r.reset()
	j.behind, s.filling = s.filling, j
	if s.length++; s.length == chainLength {
		s.push(s.filling)
		s.filling, s.length = nil, 0
	}
}

// take returns the task of an emptied job, or nil if there is none.
func (s *spares) take() task {
	if s.ready == nil {
		if s.ready = s.pop(); s.ready == nil {
			return nil
		}
	}
	j := s.ready
	s.ready, j.behind = j.behind, nil
	return j.task
}

func (s *spares) push(chain *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.chains) < spareChains {
		s.chains = append(s.chains, chain)
	}
}

func (s *spares) pop() (chain *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.chains) - 1; last >= 0 {
		chain, s.chains[last], s.chains = s.chains[last], nil, s.chains[:last]
	}
	return chain
}
