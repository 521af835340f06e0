package flow_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

// A watcher is an observer that keeps its pipeline.
type watcher struct{ flow.Pipeline }

func (w *watcher) Observe(p flow.Pipeline) flow.Hooks {
	w.Pipeline = p
	return flow.Hooks{}
}

func TestObserversHearEachEventThoughOnePanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type spanKey struct{}
		var events journal[string]
		note := func(parts ...any) { events.add(strings.TrimSpace(fmt.Sprintln(parts...))) }
		var dead handler
		dead.FailNext(1, errOther)
		err := flow.Of(0).Do(failOn(0)).RetryWithBackoff(retry.Fixed(time.Second).Retries(1)).OnErrorResume(&dead).Run(t.Context(), quiet,
			flow.Observe(flow.Hooks{Failed: func(context.Context, flow.Failure) { panic("oops") }}),
			flow.Observe(flow.Hooks{
				Record: func(ctx context.Context, scope flow.Scope) (context.Context, func(flow.Outcome)) {
					return context.WithValue(ctx, spanKey{}, scope.String()), func(o flow.Outcome) { note("done", o.Settled, o.Failed) }
				},
				Attempt: func(ctx context.Context, step string) (context.Context, func(error)) {
					return ctx, func(err error) { note(step, ctx.Value(spanKey{}), err) }
				},
				Retrying: func(f flow.Failure, delay time.Duration) { note("retrying", f.Attempts, delay) },
				Failed:   func(ctx context.Context, f flow.Failure) { note("failed", ctx.Value(spanKey{}), f.Attempts) },
				Handled:  func(f flow.Failure, _ string, err error) { note("handled", f.Err, err) },
				Stopped:  func(err error) { note("stopped", err) },
			}))
		is(t, err, nil)
		equal(t, "events", events.all(), []string{
			"do-1 source-1@0 boom", "retrying 1 1s", "do-1 source-1@0 boom", "failed source-1@0 2",
			"handler-1 source-1@0 other", "handled boom other", "handler-1 source-1@0 <nil>", "handled boom <nil>",
			"done true true", "stopped <nil>",
		})
	})
}

func TestEjectGivesUpOneRecordInWhateverState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("retrying", 0, 1, 2)
		p.Send("running", 3)
		var pipeline watcher
		var dead handler
		start(t, s.Do(func(ctx context.Context, v int) error {
			if v == 3 {
				return sleep(ctx, time.Hour)
			}
			return failOn(0)(ctx, v)
		}, flow.Workers(2)).RetryWithBackoff(retry.Fixed(time.Hour).Forever()).OnErrorResume(&dead), flow.Observe(&pipeline))
		pass(time.Minute)
		status := pipeline.Stages(1)[0]
		equal(t, "retrying, queued, running", []int{status.Retrying, status.Queued, status.Running}, []int{1, 2, 1})
		equal(t, "longest call", status.LongestCall, time.Minute)
		equal(t, "oldest", status.Oldest[0].Record, "p@0")

		for _, record := range []string{"p@1", "p@3", "p@0"} {
			equal(t, "found "+record, pipeline.Eject(record), true)
			synctest.Wait()
		}
		equal(t, "found again", pipeline.Eject("p@0"), false)
		equal(t, "dead letters", origins(&dead), []int{0, 1, 3})
		equal(t, "commit", p.Progress().Commit, 4)
		for _, f := range dead.Values() {
			is(t, f.Err, flow.ErrEjected)
		}
	})
}

func TestGate(t *testing.T) {
	attempt := func(ctx context.Context, _ int) (int, error) { return flow.Attempt(ctx), nil }
	bubble(t, "holds attempts back until woken, and spends none", func(t *testing.T) {
		var open atomic.Bool
		began := time.Now()
		got := collect(t, flow.Of(0, 1).Process(attempt, flow.Through(gateFunc(func(r flow.GateRequest) flow.Admission {
			if open.Load() {
				return flow.Admission{}
			}
			time.AfterFunc(time.Second, func() { open.Store(true); r.Wake() })
			return flow.Admission{Wait: time.Hour}
		}))).Stream)
		equal(t, "attempts", got, []int{1, 1})
		equal(t, "time", time.Since(began), time.Second)
	})
	bubble(t, "excuses failed attempts", func(t *testing.T) {
		var calls atomic.Int64
		got := collect(t, flow.Of(0).Process(func(ctx context.Context, _ int) (int, error) {
			return flow.Attempt(ctx), failOn(1, 2)(ctx, int(calls.Add(1)))
		}, flow.Through(gateFunc(func(flow.GateRequest) flow.Admission {
			return flow.Admission{Done: func(error) bool { return true }}
		}))).Stream)
		equal(t, "attempts and calls", append(got, int(calls.Load())), []int{1, 3})
	})
	bubble(t, "refuses in favour of a fallback, and the gate before is told", func(t *testing.T) {
		var told journal[error]
		first := gateFunc(func(flow.GateRequest) flow.Admission {
			return flow.Admission{Done: func(err error) bool { told.add(err); return false }}
		})
		second := gateFunc(func(flow.GateRequest) flow.Admission { return flow.Admission{Err: errOther} })
		got := collect(t, flow.Of(0).Process(attempt, flow.Through(first), flow.Through(second)).
			RetryWithBackoff(retry.Fixed(time.Hour)).OnErrorReturn(-1, flow.WhenIs(errOther)))
		equal(t, "results", got, []int{-1})
		equal(t, "told", told.all(), []error{flow.ErrNotAttempted})
	})
	bubble(t, "does not delay a stop", func(t *testing.T) {
		shut := gateFunc(func(flow.GateRequest) flow.Admission { return flow.Admission{Wait: time.Hour} })
		began := time.Now()
		is(t, start(t, flow.Of(0).Do(nothing).Do(nothing, flow.Through(shut))).stop(), context.Canceled)
		equal(t, "time", time.Since(began), 0)
	})
}

// A logbook collects a run's log as text, with no times.
type logbook struct{ journal[string] }

func (l *logbook) Write(line []byte) (int, error) {
	_, entry, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	l.add(entry)
	return len(line), nil
}

func (l *logbook) option() flow.RunOption { return flow.Logger(slog.New(slog.NewTextHandler(l, nil))) }

func TestLogNamesStepAttemptCauseAndRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		is(t, flow.Of(0, 1).Do(failOn(1)).Named("bill").RetryWithBackoff(retry.Fixed(time.Second).Retries(1)).
			OnErrorResume(flow.Skip()).Run(t.Context(), log.option()), nil)
		equal(t, "log", log.all(), []string{
			`level=WARN msg="attempt failed, will retry" step=bill record=source-1@1 attempt=1 error=boom delay=1s`,
			`level=ERROR msg="gave up on record" step=bill record=source-1@1 attempt=2 error=boom`,
			`level=WARN msg="skipped failed record" step=handler-1 record=source-1@1 attempt=2 error=boom failed_step=bill`,
		})
	})
}

func TestFailureStormIsCountedNotLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		var dead handler
		is(t, count(1000).TryMap(func(int) (int, error) { return 0, errBoom }).OnErrorResume(&dead).Run(t.Context(), log.option()), nil)
		entries := log.all()
		equal(t, "entries and dead letters", []int{len(entries), len(dead.Values())}, []int{101, 1000})
		equal(t, "last entry", entries[len(entries)-1], `level=ERROR msg="left out similar entries" step=trymap-1 entry="gave up on record" suppressed=900`)
	})
}

func TestPayloadsAppearInNoLogOrError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "4111-1111"
		var log logbook
		failing := flow.Of(secret).KeyBy(func(s string) string { return s }).
			Do(func(context.Context, string) error { panic("oops") }).RetryWithBackoff(retry.Fixed(time.Second))
		is(t, failing.OnErrorResume(flow.Skip()).Run(t.Context(), log.option()), nil)
		broken := refusing(nil)
		broken.FailNext(1, errOther)
		broken.FailNext(1, retry.Permanent(errOther))
		err := failing.OnErrorResume(broken).Run(t.Context(), log.option())
		says(t, err, "oops")
		if text := fmt.Sprintf("%v %+v %#v %s", err, err, err, log.all()); strings.Contains(text, secret) || !strings.Contains(text, "stack=") {
			t.Errorf("want a stack and no payload in %s", text)
		}
	})
}

func TestEjectCancelsTheCallOfARecordThatWasAtAGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("key", 0)
		var pipeline watcher
		var dead handler
		open := make(chan struct{})
		gate := gateFunc(func(flow.GateRequest) flow.Admission { <-open; return flow.Admission{} })
		start(t, s.Do(func(ctx context.Context, _ int) error { return sleep(ctx, time.Hour) }, flow.Through(gate)).
			OnErrorResume(&dead), flow.Observe(&pipeline))
		pass(time.Second)
		equal(t, "found", pipeline.Eject("p@0"), true)
		close(open)
		pass(time.Second)
		equal(t, "dead letters", origins(&dead), []int{0})
	})
}
