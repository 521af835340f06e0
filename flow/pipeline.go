package flow

import (
	"errors"
	"fmt"
	"time"
)

// ErrEjected is matched by the error of an element given up by [Pipeline.Eject].
var ErrEjected = errors.New("ejected by an operator")

// A Pipeline is an [Observer]'s view of a run. Its methods are safe for
// concurrent use, also after the run, and never wait for user code.
type Pipeline struct{ run *run }

// Sources returns the [Reader.Info] of each source whose Info is an I.
func (p Pipeline) Sources[I any]() []I { return infosOf[I](p.run.steps) }

// Stopping reports whether the run has begun to stop, or is over.
func (p Pipeline) Stopping() bool { return p.run.intake.Err() != nil }

// A StageStatus tells what one stage or failure handler is doing.
type StageStatus struct {
	Step string
	// Handler is true of a stage that takes failures.
	Handler bool
	// Gates are those given by [Through].
	Gates []Gate
	// The numbers of elements in each [ElementState].
	Queued, Running, Retrying, Confirming int
	// LongestCall is how long the oldest running call has run.
	LongestCall time.Duration
	// Oldest are the elements that have been in the stage longest, oldest first.
	Oldest []ElementStatus
	_      struct{}
}

// An ElementState is what an element in a stage waits for.
type ElementState string

// The states of an element.
const (
	Queued     ElementState = "queued"     // its key, a gate, a worker or the next step
	Running    ElementState = "running"    // its call to return
	Retrying   ElementState = "retrying"   // its backoff to end
	Confirming ElementState = "confirming" // its sink to confirm
)

// An ElementStatus describes one element in a stage.
type ElementStatus struct {
	// Record is as in [Failure.Record]. For a batch it names the first member.
	Record string
	State  ElementState
	// Attempts counts those begun.
	Attempts int
	// Err is that of the last failed attempt, or nil.
	Err error
	// Arrived is when it entered the stage.
	Arrived time.Time
	// NextTry is zero unless it is Retrying.
	NextTry time.Time
	_       struct{}
}

// Stages returns the status of each stage, with up to oldest of its elements.
func (p Pipeline) Stages(oldest int) []StageStatus {
	var stages []StageStatus
	for _, st := range p.run.steps {
		if st.stage != nil {
			stages = append(stages, st.stage.status(oldest))
		}
	}
	return stages
}

func (s *stage) status(oldest int) StageStatus {
	s.mu.Lock()
	defer s.unlock()
	status := StageStatus{Step: s.step.name, Handler: s.step.catches, Gates: s.gates}
	for j := s.jobs.oldest; j != nil && !s.finished; j = j.newer {
		element := ElementStatus{State: Queued, Attempts: j.attempts, Err: j.err, Arrived: j.arrived}
		switch j.state {
		case running:
			element.State = Running
			status.Running++
			if !j.began.IsZero() {
				status.LongestCall = max(status.LongestCall, time.Since(j.began))
			}
		case parked:
			element.State, element.NextTry = Retrying, j.due
			status.Retrying++
		case accepted:
			element.State = Confirming
			status.Confirming++
		case queued, decided:
			status.Queued++
		}
		if len(status.Oldest) < oldest {
			for member := range j.scope.Members() {
				element.Record = member.String()
				break
			}
			status.Oldest = append(status.Oldest, element)
		}
	}
	return status
}

// Eject makes the stages give up on a record, named as in [Failure.Record], so
// that it goes to its failure handlers with [ErrEjected]. A batch that holds it
// is given up whole. A running call is cancelled, and the record is given up when
// the call returns, unless it succeeds.
//
// Eject reports whether it found the record. It leaves alone one that a sink has
// accepted or that is in a failure handler.
func (p Pipeline) Eject(record string) bool {
	found := false
	for _, st := range p.run.steps {
		if st.stage != nil && !st.catches && st.stage.eject(record) {
			found = true
		}
	}
	return found
}

func (s *stage) eject(record string) (found bool) {
	s.mu.Lock()
	defer s.unlock()
	for j := s.jobs.oldest; j != nil; j = j.newer {
		if j.state == accepted || j.state == decided {
			continue
		}
		for member := range j.scope.Members() {
			if member.String() == record {
				found, j.ejected = true, true
			}
		}
		if j.ejected && j.cancel != nil {
			j.cancel()
		}
	}
	s.evict(func(j *job) (verdict, bool) { return ejection(j.err), j.ejected })
	return found
}

func ejection(last error) verdict {
	if last == nil {
		return verdict{fate: givenUp, err: ErrEjected}
	}
	return verdict{fate: givenUp, err: fmt.Errorf("%w after: %w", ErrEjected, last)}
}
