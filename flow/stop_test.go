package flow_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/retry"
)

func TestStopFinishesWhatRunsAndDeadLettersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("quick", 0, 1)
		p.Send("backoff", 2)
		for i := range 20 {
			p.Send(strconv.Itoa(i), 3)
		}
		var sink flowtest.Sink[int]
		var dead handler
		run := start(t, s.Do(func(ctx context.Context, v int) error {
			switch v {
			case 2:
				return errBoom
			case 3:
				return sleep(ctx, time.Hour)
			}
			return sleep(ctx, time.Second)
		}, flow.Workers(32)).RetryWithBackoff(retry.Fixed(time.Hour)).To(&sink).OnErrorResume(&dead), flow.Grace(5*time.Second))

		began := time.Now()
		run.cancel()
		synctest.Wait()
		equal(t, "abandoned at once", p.Progress().Abandoned, []int64{1, 2})
		is(t, run.wait(), context.Canceled)
		equal(t, "time to stop", time.Since(began), 5*time.Second)
		equal(t, "written", sink.Values(), []int{0})
		equal(t, "settled", p.Progress().Settled, []int64{0})
		equal(t, "pending", p.Progress().Pending, nil)
		equal(t, "dead letters", origins(&dead), nil)
	})
}

func TestFailureDuringAStopIsNotDeadLettered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("", 0, 1)
		var dead handler
		run := start(t, s.Do(func(ctx context.Context, v int) error {
			return errors.Join(sleep(ctx, time.Second), failOn(0)(ctx, v))
		}, flow.Workers(2)).TryMap(reject(1)).OnErrorResume(&dead))
		is(t, run.stop(), context.Canceled)
		equal(t, "abandoned", p.Progress().Abandoned, []int64{0, 1})
		equal(t, "dead letters", origins(&dead), nil)
	})
}

func TestOnlyACleanStopMatchesAContextError(t *testing.T) {
	unclean := func(t *testing.T, err error, parts ...string) {
		t.Helper()
		says(t, err, parts...)
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v matches a context error", err)
		}
	}
	bubble(t, "deadline", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		is(t, flow.Tick(time.Second).Run(ctx), context.DeadlineExceeded)
	})
	bubble(t, "stuck call", func(t *testing.T) {
		_, p, s := scripted()
		p.Send("", 0)
		release := make(chan struct{})
		run := start(t, s.Do(func(context.Context, int) error { <-release; return nil }).Named("stuck"))
		began := time.Now()
		unclean(t, run.stop(), `"stuck"`, "flow.Grace")
		equal(t, "time to stop", time.Since(began), 11*time.Second)
		close(release)
		synctest.Wait()
		equal(t, "abandoned", p.Progress().Abandoned, []int64{0})
	})
	bubble(t, "unhandled timeout", func(t *testing.T) {
		slow := func(ctx context.Context, _ int) error { return sleep(ctx, time.Hour) }
		unclean(t, flow.Of(1).Do(slow, flow.Timeout(time.Second)).Run(t.Context(), quiet), "deadline exceeded")
	})
	bubble(t, "source fails", func(t *testing.T) {
		unclean(t, flow.From(sourceOf(func(*flow.Emitter[int]) (flow.Reader, error) {
			return flow.Reader{Read: func(context.Context) error { return context.Canceled }}, nil
		})).Run(t.Context()), "source-1")
	})
	bubble(t, "close fails", func(t *testing.T) {
		_, _, s := scripted()
		unclean(t, start(t, s.To(sinkOf[int](func(flow.Env) (flow.Writer[int], error) {
			return flow.Writer[int]{Write: nothing, Close: func(ctx context.Context) error { return sleep(ctx, time.Hour) }}, nil
		}))).stop(), `closing step "sink-1"`)
	})
	bubble(t, "sink stops the run", func(t *testing.T) {
		unclean(t, flow.Of(1).To(sinkOf[int](func(env flow.Env) (flow.Writer[int], error) {
			return flow.Writer[int]{Write: func(context.Context, int) error { env.Stop(errOther); return errBoom }}, nil
		})).OnErrorResume(flow.Skip()).Run(t.Context(), quiet), `step "sink-1": other`)
	})
	bubble(t, "goroutine exits", func(t *testing.T) {
		unclean(t, flow.Of(1).Do(func(context.Context, int) error { runtime.Goexit(); return nil }).Run(t.Context()), "runtime.Goexit")
	})
}

func TestSinksCloseBeforeSourcesCommit(t *testing.T) {
	var closed journal[string]
	closer := func(name string) func(context.Context) error {
		return func(ctx context.Context) error { closed.add(name); return ctx.Err() }
	}
	collect(t, flow.From(sourceOf(func(*flow.Emitter[int]) (flow.Reader, error) {
		return flow.Reader{Read: func(context.Context) error { return nil }, Close: closer("source")}, nil
	})).To(sinkOf[int](func(flow.Env) (flow.Writer[int], error) {
		return flow.Writer[int]{Write: nothing, Close: closer("sink")}, nil
	})).Stream)
	equal(t, "closed", closed.all(), []string{"sink", "source"})
}

func TestKeyStaysLockedAcrossAReassignment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", 0)
		var calls journal[context.Context]
		start(t, s.Do(func(ctx context.Context, _ int) error {
			calls.add(ctx)
			time.Sleep(time.Minute)
			return nil
		}, flow.Workers(2)))
		p.Reassign()
		pass(59 * time.Second)
		equal(t, "calls", len(calls.all()), 1)
		is(t, calls.all()[0].Err(), context.Canceled)
		pass(time.Second)
		equal(t, "calls and commit", []int{len(calls.all()), int(p.Progress().Commit)}, []int{2, 0})
		pass(time.Minute)
		equal(t, "commit", p.Progress().Commit, 1)
	})
}

func TestRevocationLeavesOtherPartitionsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, p, s := scripted()
		q := source.Partition("q")
		p.Send("k", 0)
		q.Send("k", 1)
		var dead handler
		start(t, s.Do(failOn(0, 1)).RetryWithBackoff(retry.Fixed(time.Minute).Retries(1)).OnErrorResume(&dead))
		p.Revoke()
		pass(time.Minute)
		equal(t, "abandoned", p.Progress().Abandoned, []int64{0})
		equal(t, "dead letters", origins(&dead), []int{1})
	})
}

// In each case records 0, 1 and 2 share a key and have been begun when 1 is left uncommitted.
func TestLaterRecordOfAKeyDoesNotOvertakeAnInterruptedOne(t *testing.T) {
	slowSink := func() *flowtest.Sink[int] {
		return &flowtest.Sink[int]{Before: func(ctx context.Context, _ int) error { return sleep(ctx, 5*time.Second) }}
	}
	delay := func(v int) { time.Sleep(time.Duration(v%2) * time.Second) }
	bubble(t, "in its backoff", func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", 0, 1, 2)
		sink := slowSink()
		start(t, s.Do(nothing).Do(failOn(1)).RetryWithBackoff(retry.Fixed(time.Hour)).To(sink))
		p.Revoke()
		pass(time.Minute)
		equal(t, "written", sink.Values(), []int{0})
	})
	bubble(t, "failing between stages while revoked", func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", -2, 0, 1, 2)
		sink := slowSink()
		start(t, s.Do(nothing).Tap(delay).TryMap(reject(1)).OnErrorReturn(1).To(sink))
		p.Revoke()
		pass(time.Minute)
		equal(t, "written", sink.Values(), []int{-2, 0})
	})
	bubble(t, "failing between stages unhandled", func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", -2, 0, 1, 2)
		sink := slowSink()
		is(t, s.Do(nothing).Tap(delay).TryMap(reject(1)).To(sink).Run(t.Context(), quiet), errBoom)
		equal(t, "written", sink.Values(), []int{-2, 0})
	})
}

func TestInOrderLetsNoResultOvertakeAnInterruptedOne(t *testing.T) {
	lateFailure := func(ctx context.Context, v int) error {
		return errors.Join(sleep(ctx, time.Duration(v%2)*time.Second), failOn(1)(ctx, v))
	}
	for name, stage := range map[string]func(flow.Stream[int]) flow.Stream[int]{
		"in its backoff": func(s flow.Stream[int]) flow.Stream[int] {
			return s.Do(failOn(1), flow.InOrder()).RetryWithBackoff(retry.Fixed(time.Hour))
		},
		"failing while revoked": func(s flow.Stream[int]) flow.Stream[int] {
			return s.Do(lateFailure, flow.Workers(4), flow.InOrder()).Stream
		},
	} {
		bubble(t, name, func(t *testing.T) {
			source, p, s := scripted()
			other := source.Partition("other")
			p.Send("", 0, 1, 2)
			var sink flowtest.Sink[int]
			start(t, stage(s).To(&sink))
			p.Revoke()
			pass(time.Minute)
			equal(t, "written", sink.Values(), []int{0})
			equal(t, "abandoned", slices.Sorted(slices.Values(p.Progress().Abandoned)), []int64{1, 2})

			other.Send("", 10)
			synctest.Wait()
			equal(t, "written with another partition's", sink.Values(), []int{0, 10})
		})
	}
}
