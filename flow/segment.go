package flow

import (
	"context"
	"sync/atomic"
)

// A segment is a set of steps fused to one another. Whoever has entered it owns
// the state of all those steps. A segment that only one goroutine feeds is nil,
// and costs nothing.
//
// It is not a sync.Mutex because user code runs inside: waiters must be served
// in turn, and must not stop the clock of a testing/synctest bubble.
type segment struct {
	entrants atomic.Int32
	handover chan struct{}
}

func newSegment() *segment { return &segment{handover: make(chan struct{}, 1)} }

func (s *segment) enter() {
	if s != nil && s.entrants.Add(1) > 1 {
		<-s.handover
	}
}

func (s *segment) leave() {
	if s != nil && s.entrants.Add(-1) > 0 {
		s.handover <- struct{}{}
	}
}

func (s *segment) do(f func()) {
	s.enter()
	defer s.leave()
	f()
}

// A valve makes a source wait while a later step is full. Steps never wait for
// one another, so no shape of graph can deadlock on its queues.
type valve struct {
	fullSteps atomic.Int32
	opened    chan struct{}
}

func newValve() *valve { return &valve{opened: make(chan struct{}, 1)} }

func (v *valve) isShut() bool { return v.fullSteps.Load() > 0 }

func (v *valve) wait(ctx context.Context) {
	for v.isShut() && ctx.Err() == nil {
		select {
		case <-v.opened:
		case <-ctx.Done():
		}
	}
}

// pressure is one step's hand on the valves of its sources. That step guards it.
type pressure struct {
	sources []*step
	full    bool
}

func (p *pressure) set(full bool) {
	if p.full == full {
		return
	}
	p.full = full
	for _, source := range p.sources {
		if v := source.valve; full {
			v.fullSteps.Add(1)
		} else if v.fullSteps.Add(-1) == 0 {
			select {
			case v.opened <- struct{}{}:
			default:
			}
		}
	}
}
