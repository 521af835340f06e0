package flow_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/retry"
)

func refusing(err error) *handler {
	return &handler{Before: func(context.Context, flow.Failure) error { return err }}
}

func TestUnhandledFailureStopsTheRunUncommitted(t *testing.T) {
	type stream = flow.Stream[int]
	for name, step := range map[string]func(stream) stream{
		"error":  func(s stream) stream { return s.Do(failOn(2)).Named("bill").Stream },
		"panic":  func(s stream) stream { return s.Map(func(v int) int { return 1 / (v - 2) }).Named("bill") },
		"decode": func(s stream) stream { return s.TryMap(reject(2)).Named("bill") },
		"handler is earlier": func(s stream) stream {
			return s.OnErrorResume(flow.Skip()).TryMap(reject(2)).Named("bill")
		},
	} {
		bubble(t, name, func(t *testing.T) {
			_, p, s := scripted()
			p.Send("k", upTo(5)...)
			err := start(t, step(s)).wait()
			says(t, err, "p@2", `"bill"`, "OnErrorResume")
			if unhandled, ok := errors.AsType[*flow.UnhandledError](err); !ok || unhandled.Failure.Origin != 2 {
				t.Errorf("got %v, want an UnhandledError with the record", err)
			}
			equal(t, "settled", p.Progress().Settled, []int64{0, 1})
		})
	}
}

func TestFailureSkipsLaterStepsAndTellsItsStory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", 0, 1)
		var dead handler
		start(t, s.Map(strconv.Itoa).TryMap(func(text string) (int, error) { return reject(1)(int(text[0] - '0')) }).Named("parse").
			Do(func(ctx context.Context, _ int) error { return sleep(ctx, time.Hour) }).OnErrorResume(&dead))
		equal(t, "failures", dead.Values(), []flow.Failure{{Err: errBoom, Input: "1", Origin: 1, Attempts: 1, Step: "parse", Record: "p@1"}})
	})
}

func TestFailingHandlerIsRepeatedWhileOtherRecordsFlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", 0, 1)
		var calls journal[int]
		var dead handler
		dead.FailNext(50, errOther)
		start(t, s.Do(func(ctx context.Context, v int) error { calls.add(v); return failOn(0)(ctx, v) }).OnErrorResume(&dead))
		pass(time.Minute)
		equal(t, "settled", p.Progress().Settled, []int64{1})
		pass(time.Hour)
		equal(t, "commit", p.Progress().Commit, 2)
		equal(t, "calls of the step", calls.all(), []int{0, 1})
		equal(t, "dead letters", origins(&dead), []int{0})
	})
}

func TestStopLeavesAFailureThatItsHandlerCouldNotWriteUncommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("", 0)
		is(t, start(t, s.TryMap(reject(0)).OnErrorResume(refusing(errOther)).OnErrorResume(flow.Skip())).stop(), context.Canceled)
		equal(t, "abandoned", p.Progress().Abandoned, []int64{0})
	})
}

func TestFailureThatAHandlerWillNotTakeGoesOn(t *testing.T) {
	type stream = flow.Stream[int]
	for name, first := range map[string]func(stream) stream{
		"declined":  func(s stream) stream { return s.OnErrorResume(refusing(flow.ErrDecline)) },
		"permanent": func(s stream) stream { return s.OnErrorResume(refusing(retry.Permanent(errOther))) },
		"unmatched": func(s stream) stream { return s.OnErrorResume(flow.Skip(), flow.WhenIs(errOther)) },
		"match panics": func(s stream) stream {
			return s.OnErrorResume(flow.Skip(), flow.When(func(flow.Failure) bool { panic("oops") }))
		},
		"fallback fails": func(s stream) stream {
			return s.Fallback(func(context.Context, flow.Failure) (int, error) { return 0, errOther })
		},
	} {
		bubble(t, name, func(t *testing.T) {
			source, p, s := scripted()
			p.Send("", 0)
			source.End()
			s = first(s.TryMap(reject(0)))
			is(t, s.Run(t.Context(), quiet), errBoom)
			equal(t, "commit with no handler left", p.Progress().Commit, 0)

			var next handler
			collect(t, s.OnErrorResume(&next))
			equal(t, "failures", len(next.Values()), 1)
			is(t, next.Values()[0].Err, errBoom)
		})
	}
}

func TestUnhandledErrorNamesTheHandlersErrorToo(t *testing.T) {
	err := flow.Of(0).TryMap(reject(0)).OnErrorResume(refusing(retry.Permanent(errOther))).Run(t.Context(), quiet)
	is(t, err, errOther)
	says(t, err, "boom", "its handler failed too")
}

func TestFirstHandlerThatMatchesTakesTheFailure(t *testing.T) {
	var malformed, booms, rest handler
	collect(t, flow.Of(1, 2, 3).Do(func(_ context.Context, v int) error {
		_, err := strconv.Atoi("x")
		return []error{errors.Join(err, errBoom), errBoom, errOther}[v-1]
	}).OnErrorResume(&malformed, flow.WhenAs[*strconv.NumError]()).OnErrorResume(&booms, flow.WhenIs(errBoom)).OnErrorResume(&rest))
	equal(t, "failures by handler", [][]int{origins(&malformed), origins(&booms), origins(&rest)}, [][]int{{1}, {2}, {3}})
}

func TestFallbackKeepsThePlaceOfTheFailedElement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, p, s := scripted()
		p.Send("k", 0, 1, 2)
		source.End()
		var sink flowtest.Sink[int]
		collect(t, s.Do(failOn(1), flow.Workers(4)).Fallback(func(ctx context.Context, _ flow.Failure) (int, error) {
			return -1, sleep(ctx, time.Second)
		}, flow.Workers(4)).To(&sink).Stream)
		equal(t, "written", sink.Values(), []int{0, -1, 2})
		equal(t, "progress", p.Progress(), flowtest.Progress{Commit: 3, Settled: []int64{0, 1, 2}})
	})
}

// A failure that skips a stage reaches the Fallback on another goroutine than the
// healthy elements do. The race detector sees what the two share.
func TestFallbackTakesFailuresAndHealthyElementsAtOnce(t *testing.T) {
	const n = 20_000
	odd := func(_ context.Context, v int) error {
		if v%2 == 1 {
			return errBoom
		}
		return nil
	}
	got := collect(t, flow.Of(upTo(n)...).Do(odd, flow.Buffer(16)).Do(nothing).
		Fallback(func(_ context.Context, f flow.Failure) (int, error) {
			v, _ := f.Input.(int)
			return v, nil
		}))
	if !slices.Equal(sorted(got), upTo(n)) {
		t.Errorf("got %d results, want each of %d once", len(got), n)
	}
}
