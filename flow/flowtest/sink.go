package flowtest

import (
	"context"
	"slices"
	"sync"

	"github.com/eddy/eddy/flow"
)

// A Sink is a [flow.Sink] that records what it confirms. A Sink[flow.Failure] is
// a failure handler. The zero value is ready for use, and is safe for concurrent use.
type Sink[T any] struct {
	// Before, if set, is called before each write. It may wait, and an error
	// from it refuses the element.
	Before func(ctx context.Context, v T) error

	mu     sync.Mutex
	values []T
	cued   []error
}

// FailNext makes the next n writes return err, after those cued already.
func (s *Sink[T]) FailNext(n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range n {
		s.cued = append(s.cued, err)
	}
}

// Values returns the elements confirmed so far, in order, over all runs.
func (s *Sink[T]) Values() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.values)
}

// Open implements [flow.Sink].
func (s *Sink[T]) Open(context.Context, flow.Env) (flow.Writer[T], error) {
	return flow.Writer[T]{Write: s.write}, nil
}

func (s *Sink[T]) write(ctx context.Context, v T) (err error) {
	if s.Before != nil {
		if err := s.Before(ctx, v); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cued) > 0 {
		err, s.cued = s.cued[0], s.cued[1:]
	}
	if err == nil {
		s.values = append(s.values, v)
	}
	return err
}
