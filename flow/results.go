package flow

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
)

// Collect runs the stream and returns its elements, in the order in which they
// came out. With an error it returns those that came out before.
func (s Stream[T]) Collect(ctx context.Context, opts ...RunOption) ([]T, error) {
	// A call that the run abandoned may still deliver after Run has returned.
	var mu sync.Mutex
	var results []T
	err := Stream[T]{fuse("collect", s.node.clone(), true, func(*step, *port[T]) func(Scope, T) {
		return func(_ Scope, v T) {
			mu.Lock()
			defer mu.Unlock()
			results = append(results, v)
		}
	})}.Run(ctx, opts...)
	mu.Lock()
	defer mu.Unlock()
	return slices.Clip(results), err
}

// All runs the stream for as long as its elements are ranged over. An error from
// the run is yielded last, with a zero element.
//
// An element is done when the loop's body goes on to the next. Leaving the loop
// stops the run, and leaves the current element uncommitted.
func (s Stream[T]) All(ctx context.Context, opts ...RunOption) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		elements, accepted := make(chan T), make(chan struct{}, 1)
		left, finished := make(chan struct{}), make(chan struct{})
		handOver := fuse("range", s.node.clone(), true, func(*step, *port[T]) func(Scope, T) {
			return func(scope Scope, v T) {
				select {
				case elements <- v:
					select {
					case <-accepted:
						return
					case <-left:
					}
				case <-left:
				}
				scope.rec.mark(flagAbandoned)
			}
		})

		var err error
		go func() {
			defer close(finished)
			err = Stream[T]{handOver}.Run(ctx, opts...)
		}()
		reported := false
		defer func() {
			stop()
			close(left)
			<-finished
			if err != nil && !reported && !errors.Is(err, ctx.Err()) {
				config, _ := newRunConfig(opts)
				config.logger.Error("the stream did not stop cleanly after its loop was left", "error", err)
			}
		}()

		for {
			select {
			case v := <-elements:
				if !yield(v, nil) {
					return
				}
				accepted <- struct{}{}
			case <-finished:
				if reported = err != nil; reported {
					var zero T
					yield(zero, err)
				}
				return
			}
		}
	}
}
