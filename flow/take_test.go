package flow_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/retry"
)

func TestTakeFinishesItsElementsAndLeavesTheRestUncommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", upTo(5)...)
		var sink flowtest.Sink[int]
		sink.FailNext(1, errBoom)
		got := collect(t, s.Do(nothing).Take(2).To(&sink).RetryWithBackoff(retry.Fixed(time.Hour)))
		equal(t, "results", got, []int{0, 1})
		equal(t, "settled", p.Progress().Settled, []int64{0, 1})
	})
}

func TestTakeEndsCleanly(t *testing.T) {
	bubble(t, "with no grace", func(t *testing.T) {
		slowToEnd := flow.FromSeq(func(yield func(int) bool) { yield(1); time.Sleep(time.Millisecond) })
		is(t, slowToEnd.Take(1).Run(t.Context(), flow.Grace(0)), nil)
	})
	bubble(t, "while a call that ignores its context still runs", func(t *testing.T) {
		deaf := func(_ context.Context, v int) error { time.Sleep(time.Duration(v) * time.Second); return nil }
		equal(t, "results", collect(t, flow.Of(1, 5).Do(deaf, flow.Workers(2)).Take(1)), []int{1})
	})
	bubble(t, "while a failure is on its way to a fallback", func(t *testing.T) {
		slowMatch := flow.When(func(flow.Failure) bool { time.Sleep(2 * time.Second); return true })
		slow := func(ctx context.Context, _ int) error { return sleep(ctx, time.Second) }
		equal(t, "results", collect(t, flow.Of(1, 2).TryMap(reject(2)).Do(slow).OnErrorReturn(0, slowMatch).Take(1)), []int{1})
	})
	bubble(t, "on an endless ticker", func(t *testing.T) {
		began := time.Now()
		ticks := collect(t, flow.Tick(time.Second).Map(func(at time.Time) time.Duration { return at.Sub(began) }).Take(2))
		equal(t, "ticks", ticks, []time.Duration{time.Second, 2 * time.Second})
	})
}

func TestTakeReportsASourceThatWillNotEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		says(t, flow.FromSeq(func(yield func(int) bool) { yield(1); <-release }).Take(1).Run(t.Context()), "still reading")
	})
}

func TestTakeOnOneBranchDoesNotHoldTheCommitOfTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("", upTo(5)...)
		slow := func(ctx context.Context, _ []int) error { return sleep(ctx, time.Second) }
		var sink flowtest.Sink[int]
		start(t, flow.Together(s.Batch(3, time.Hour).Do(slow).Take(1), s.To(&sink)))
		pass(time.Second)
		p.Send("", 5)
		synctest.Wait()
		equal(t, "written", sink.Values(), upTo(6))
		equal(t, "commit", p.Progress().Commit, 6)
	})
}

func TestAll(t *testing.T) {
	bubble(t, "leaves the element that ended the loop uncommitted", func(t *testing.T) {
		_, p, s := scripted()
		p.Send("k", upTo(5)...)
		for v, err := range s.Do(nothing).All(t.Context()) {
			is(t, err, nil)
			if v == 2 {
				break
			}
		}
		equal(t, "settled", p.Progress().Settled, []int64{0, 1})
	})
	bubble(t, "yields the run's error last", func(t *testing.T) {
		var errs []bool
		for _, err := range flow.Of(0, 1, 2).TryMap(reject(1)).All(t.Context(), quiet) {
			errs = append(errs, err != nil)
		}
		equal(t, "errors", errs, []bool{false, true})
	})
}

func TestInMemorySourcesAndSinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ch := make(chan int, 3)
		var dead handler
		collect(t, flow.FromSeq2(func(yield func(int, error) bool) {
			_ = yield(1, nil) && yield(2, errBoom) && yield(3, nil)
		}).To(flow.ChanSink(ch)).OnErrorResume(&dead))
		close(ch)
		equal(t, "received", collect(t, flow.FromChan(ch)), []int{1, 3})
		equal(t, "failed record", dead.Values()[0].Record, "source-1@1")
	})
}

func TestBuiltInStepsConform(t *testing.T) {
	type stream = flow.Stream[int]
	slow := func(ctx context.Context, _ int) error { return sleep(ctx, time.Second) }
	for name, build := range map[string]func(stream) stream{
		"Batch":        func(s stream) stream { return flow.Flatten(s.Batch(4, time.Second)) },
		"Take":         func(s stream) stream { return s.Take(3) },
		"Take more":    func(s stream) stream { return s.Take(100) },
		"Do":           func(s stream) stream { return s.Do(slow, flow.Workers(2), flow.InOrder()).Stream },
		"retries":      func(s stream) stream { return s.Do(failOn(2)).RetryWithBackoff(retry.Fixed(time.Second)) },
		"ProcessBatch": func(s stream) stream { return s.ProcessBatch(4, time.Second, succeedAll).Stream },
		"Fallback":     func(s stream) stream { return s.TryMap(reject(2)).OnErrorReturn(0, flow.WhenIs(errBoom)) },
		"Merge":        func(s stream) stream { return flow.Merge(s, s.Do(slow)) },
		"Zip":          func(s stream) stream { return flow.Zip(s, flow.Flatten(s.Batch(100, 2*time.Minute)), add) },
	} {
		t.Run(name, func(t *testing.T) { flowtest.Check(t, build, upTo(7)...) })
	}
}
