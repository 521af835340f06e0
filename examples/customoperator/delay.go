package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
)

const mostWaiting = 1000

// Delay passes each element on d after it came. Its record stays uncommitted meanwhile.
func Delay[T any](d time.Duration) flow.Operator[T, T] {
	return flow.OperatorFunc[T, T](func(_ context.Context, out *flow.Outlet[T]) (flow.Inlet[T], error) {
		if d <= 0 {
			return flow.Inlet[T]{}, errors.New("the delay must be above zero")
		}
		line := &delayLine[T]{out: out, delay: d}
		line.timer = out.NewTimer(line.advance)
		return flow.Inlet[T]{Element: line.add, Changed: line.changed, End: line.end}, nil
	})
}

// A delayLine is the state of one run. Its methods are called one at a time, so
// it needs no lock.
type delayLine[T any] struct {
	out   *flow.Outlet[T]
	delay time.Duration
	timer *flow.Timer
	queue []waiting[T]
	ended bool
}

type waiting[T any] struct {
	scope flow.Scope
	value T
	due   time.Time
}

func (l *delayLine[T]) add(scope flow.Scope, v T) {
	if scope.Revoked() { // changed may have been called already
		scope.Hold().Abandon()
		return
	}
	l.queue = append(l.queue, waiting[T]{scope.Hold(), v, time.Now().Add(l.delay)})
	l.advance()
}

func (l *delayLine[T]) advance() {
	for len(l.queue) > 0 && !time.Now().Before(l.queue[0].due) {
		next := l.queue[0]
		l.queue = l.queue[1:]
		l.out.Emit(next.scope, next.value)
		next.scope.Release()
	}
	l.out.SetFull(len(l.queue) >= mostWaiting)
	if len(l.queue) > 0 {
		l.timer.Reset(time.Until(l.queue[0].due))
	} else if l.ended {
		l.out.End()
	}
}

// changed gives back the elements of a revoked partition, for its next owner.
func (l *delayLine[T]) changed(*flow.Partition) {
	l.queue = slices.DeleteFunc(l.queue, func(w waiting[T]) bool {
		revoked := w.scope.Revoked()
		if revoked {
			w.scope.Abandon()
		}
		return revoked
	})
	l.advance()
}

func (l *delayLine[T]) end() {
	l.ended = true
	l.advance()
}
