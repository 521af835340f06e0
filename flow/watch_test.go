package flow_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

func TestEndedAndFailedCountEachRecordOnce(t *testing.T) {
	type stream = flow.Stream[int]
	for name, build := range map[string]func(stream) runner{
		"fused":   func(s stream) runner { return s.TryMap(reject(2, 3)).OnErrorResume(flow.Skip()) },
		"fan-out": func(s stream) runner { return flow.Merge(s.Do(failOn(2, 3)), s).OnErrorResume(flow.Skip()) },
		"batch": func(s stream) runner {
			return s.Batch(2, time.Hour).Do(func(ctx context.Context, b []int) error { return failOn(2)(ctx, b[0]) }).OnErrorResume(flow.Skip())
		},
		"pin": func(s stream) runner {
			return s.Do(func(ctx context.Context, v int) error {
				scope, _ := flow.ScopeOf(ctx)
				scope.Pin(nil).Release()
				return failOn(2, 3)(ctx, v)
			}).OnErrorResume(flow.Skip())
		},
	} {
		bubble(t, name, func(t *testing.T) {
			var ended, handled, failed atomic.Int64
			is(t, build(count(6)).Run(t.Context(), quiet, flow.Observe(flow.Hooks{
				Ended: func(o flow.Outcome) {
					if ended.Add(1); o.Failed {
						handled.Add(1)
					}
				},
				Failed: func(context.Context, flow.Failure) { failed.Add(1) },
			})), nil)
			equal(t, "ended, handled, failed", []int64{ended.Load(), handled.Load(), failed.Load()}, []int64{6, 2, 2})
		})
	}
}

func TestAttemptedTimesTheCallAndNotTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls journal[string]
		is(t, flow.Of(0).Do(func(ctx context.Context, _ int) error {
			time.Sleep(time.Second)
			return failOn(1)(ctx, flow.Attempt(ctx))
		}).RetryWithBackoff(retry.Fixed(time.Hour)).Run(t.Context(), quiet, flow.Observe(flow.Hooks{
			Attempted: func(step string, took time.Duration, err error) { calls.add(fmt.Sprintf("%s %v %v", step, took, err)) },
		})), nil)
		equal(t, "calls", calls.all(), []string{"do-1 1s boom", "do-1 1s <nil>"})
	})
}

func TestAnObservedCallHasAnOrdinaryContext(t *testing.T) {
	ends := map[string]func(*watcher){
		"timeout": func(*watcher) { pass(time.Hour) },
		"eject":   func(w *watcher) { w.Eject("source-1@0") },
	}
	want := map[string]error{"timeout": context.DeadlineExceeded, "eject": context.Canceled}
	for name, end := range ends {
		for _, asksFirst := range []bool{true, false} {
			bubble(t, fmt.Sprint(name, asksFirst), func(t *testing.T) {
				var pipeline watcher
				contexts, release := make(chan context.Context, 1), make(chan struct{})
				defer close(release)
				start(t, flow.Of(0).Do(func(ctx context.Context, _ int) error {
					contexts <- ctx
					<-release
					return nil
				}, flow.Timeout(time.Minute)), flow.Observe(&pipeline))
				ctx := <-contexts
				is(t, ctx.Err(), nil)
				watched := ctx
				if asksFirst {
					var cancel context.CancelFunc
					watched, cancel = context.WithCancel(ctx)
					defer cancel()
				}
				end(&pipeline)
				is(t, watched.Err(), want[name])
				is(t, context.Cause(ctx), want[name])
				<-ctx.Done()
				_, hasScope := flow.ScopeOf(ctx)
				equal(t, "keeps its values", hasScope, true)
			})
		}
	}
}

func TestALongQueueHidesNoRetryingElement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("a", 0, 1, 2, 3)
		p.Send("b", 4)
		var pipeline watcher
		start(t, s.Do(failOn(0, 4)).RetryWithBackoff(retry.Fixed(time.Hour)), flow.Observe(&pipeline))
		var names []string
		for _, element := range pipeline.Stages(2)[0].Oldest {
			names = append(names, element.Record)
		}
		equal(t, "oldest", names, []string{"p@0", "p@1", "p@2", "p@4"})
	})
}

func TestLongestFusedCallIsOfOneElement(t *testing.T) {
	slow := func(int) { time.Sleep(time.Minute) }
	for after, s := range map[string]flow.Stream[int]{"source-1": count(3).Tap(slow), "do-1": count(3).Do(nothing).Tap(slow)} {
		bubble(t, after, func(t *testing.T) {
			var pipeline watcher
			start(t, s, flow.Observe(&pipeline))
			pass(150 * time.Second)
			step, running := pipeline.LongestFusedCall()
			equal(t, "step", step, after)
			equal(t, "running", running, 30*time.Second)
			pass(time.Hour)
			_, running = pipeline.LongestFusedCall()
			equal(t, "running when idle", running, 0)
		})
	}
}

func TestObserversHearOfAStepThatCannotOpen(t *testing.T) {
	var heard error
	err := flow.From(unopenable{}).Do(nothing).Run(t.Context(), flow.Observe(flow.Hooks{Stopped: func(err error) { heard = err }}))
	is(t, err, errBoom)
	is(t, heard, errBoom)
}

type unopenable struct{}

func (unopenable) Open(context.Context, *flow.Emitter[int]) (flow.Reader, error) {
	return flow.Reader{}, errBoom
}
