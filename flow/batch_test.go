package flow_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/retry"
)

func TestBatchIsPassedOnWhenFullOrOldOrStarving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		var sink flowtest.Sink[[]int]
		start(t, s.Batch(3, time.Minute).To(&sink))
		p.Send("", 0, 1, 2, 3)
		pass(59 * time.Second)
		p.Send("", 4)
		synctest.Wait()
		equal(t, "commit", p.Progress().Commit, 3)
		pass(time.Second)
		p.Send("", 5, 6)
		p.SetStarved(3)
		synctest.Wait()
		equal(t, "batches", sink.Values(), [][]int{{0, 1, 2}, {3, 4}})
		p.SetStarved(2)
		synctest.Wait()
		equal(t, "batches", sink.Values(), [][]int{{0, 1, 2}, {3, 4}, {5, 6}})
	})
}

func TestLastPartialBatchIsPassedOnOnce(t *testing.T) {
	for i := 0; i < 1000 && !t.Failed(); i++ {
		equal(t, "batches", collect(t, flow.Of(1, 2, 3).Batch(5, time.Hour)), [][]int{{1, 2, 3}})
		equal(t, "results", collect(t, flow.Of(1, 2, 3).ProcessBatch(5, time.Hour, succeedAll).Stream), []int{1, 2, 3})
	}
}

func TestRevocationDropsOnlyItsOwnMembersOfABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, p, s := scripted()
		q := source.Partition("q")
		p.Send("", 0, 1)
		q.Send("", 2, 3)
		var sink flowtest.Sink[[]int]
		start(t, s.Batch(1000, time.Minute).To(&sink))
		p.Revoke()
		synctest.Wait()
		equal(t, "abandoned", p.Progress().Abandoned, []int64{0, 1})
		p.Reassign()
		pass(time.Minute)
		equal(t, "batches", sink.Values(), [][]int{{2, 3, 0, 1}})
	})
}

func TestRunningBatchIsCancelledOnlyWithItsLastPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, p, s := scripted()
		q := source.Partition("q")
		p.Send("", 0)
		q.Send("", 1)
		var calls journal[context.Context]
		start(t, s.Batch(2, time.Minute).Do(func(ctx context.Context, _ []int) error { calls.add(ctx); return sleep(ctx, time.Hour) }))
		p.Close()
		synctest.Wait()
		is(t, calls.all()[0].Err(), nil)
		q.Close()
		synctest.Wait()
		equal(t, "abandoned", q.Progress().Abandoned, []int64{0})
	})
}

func TestBatchesStayInOrderAndFailByMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls journal[[]int]
		var dead handler
		collect(t, flow.Of(1, 2, 3).Batch(2, time.Minute).Do(func(ctx context.Context, batch []int) error {
			calls.add(batch)
			return failOn(1)(ctx, batch[0])
		}, flow.Workers(2)).RetryWithBackoff(retry.Fixed(time.Second).Retries(1)).OnErrorResume(&dead))
		equal(t, "calls", calls.all(), [][]int{{1, 2}, {1, 2}, {3}})
		equal(t, "dead letters", origins(&dead), []int{1, 2})
		equal(t, "input", dead.Values()[1].Input, 2)
	})
}

type item = flow.Item[int, int]

func succeedAll(_ context.Context, items []*item) error {
	for _, it := range items {
		it.Succeed(it.Value)
	}
	return nil
}

// A table takes bulk calls, and remembers what each was offered.
type table struct {
	calls journal[[]int]
	check func(values []int) error
}

func (tb *table) insert(ctx context.Context, items []*item) error {
	var values []int
	for _, it := range items {
		values = append(values, it.Value)
	}
	tb.calls.add(values)
	if tb.check != nil {
		if err := tb.check(values); err != nil {
			return err
		}
	}
	return succeedAll(ctx, items)
}

func TestProcessBatchNeverInfersSuccess(t *testing.T) {
	bubble(t, "items left out are offered again", func(t *testing.T) {
		var tb table
		var dead handler
		got := collect(t, flow.Of(upTo(10)...).ProcessBatch(10, time.Minute, func(ctx context.Context, items []*item) error {
			if i := slices.IndexFunc(items, func(it *item) bool { return it.Value == 5 }); i >= 0 {
				items[i].Fail(errBoom)
				return nil
			}
			return tb.insert(ctx, items)
		}).OnErrorResume(&dead))
		nine := []int{0, 1, 2, 3, 4, 6, 7, 8, 9}
		equal(t, "inserted", tb.calls.all(), [][]int{nine})
		equal(t, "results", got, nine)
		equal(t, "dead letters", origins(&dead), []int{5})
	})
	bubble(t, "silence is an error", func(t *testing.T) {
		silent := func(context.Context, []*item) error { return nil }
		says(t, flow.Of(1).ProcessBatch(10, time.Minute, silent).Run(t.Context(), quiet), "call Succeed or Fail")
	})
	bubble(t, "a panic undoes what was reported", func(t *testing.T) {
		var dead handler
		collect(t, flow.Of(1, 2).ProcessBatch(2, time.Minute, func(_ context.Context, items []*item) error {
			items[0].Succeed(1)
			panic("oops")
		}).OnErrorResume(&dead))
		equal(t, "dead letters", origins(&dead), []int{1, 2})
	})
}

func TestProcessBatchRetriesOneItemAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tb table
		var dead handler
		collect(t, flow.Of(0, 1, 2).ProcessBatch(3, time.Minute, func(ctx context.Context, items []*item) error {
			err := tb.insert(ctx, items)
			items[len(items)/2].Fail(errBoom)
			return err
		}).RetryWithBackoff(retry.Fixed(time.Second).Retries(1)).OnErrorResume(&dead))
		equal(t, "calls", tb.calls.all(), [][]int{{0, 1, 2}, {1}})
		equal(t, "dead letters", origins(&dead), []int{1})
	})
}

func TestProcessBatchRetriesAWholeBatchUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tb := table{check: func([]int) error { return errBoom }}
		var dead handler
		collect(t, flow.Of(0, 1, 2).ProcessBatch(3, time.Minute, tb.insert).
			RetryWithBackoff(retry.Fixed(time.Second).Jitter(0.5).Retries(2)).OnErrorResume(&dead))
		equal(t, "calls", tb.calls.all(), [][]int{{0, 1, 2}, {0, 1, 2}, {0, 1, 2}})
		equal(t, "dead letters", origins(&dead), []int{0, 1, 2})
	})
}

func TestProcessBatchLeavesOutUndecodableElementsAndRepeatedKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("a", 0, 1)
		p.Send("b", 2, 3)
		var tb table
		var dead handler
		start(t, s.TryMap(reject(2)).ProcessBatch(10, time.Minute, tb.insert, flow.Workers(2)).OnErrorResume(&dead))
		equal(t, "calls before the wait is over", tb.calls.all(), nil)
		pass(time.Minute)
		equal(t, "calls", tb.calls.all(), [][]int{{0, 3}, {1}})
		equal(t, "dead letters", origins(&dead), []int{2})
	})
}

func TestProcessBatchDoesNotWaitForAStarvedPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, p, s := scripted()
		source.Partition("older").Send("", 0)
		p.Send("", 1, 2)
		start(t, s.ProcessBatch(10, time.Minute, succeedAll))
		p.SetStarved(2)
		synctest.Wait()
		equal(t, "commit", p.Progress().Commit, 2)
	})
}

func TestBisectFindsTheBadElement(t *testing.T) {
	for _, bad := range []int{0, 37, 99} {
		bubble(t, strconv.Itoa(bad), func(t *testing.T) {
			tb := table{check: func(values []int) error { return failOn(values...)(t.Context(), bad) }}
			var dead handler
			got := collect(t, flow.Of(upTo(100)...).ProcessBatch(100, time.Minute, tb.insert, flow.Bisect()).
				RetryWithBackoff(retry.Fixed(time.Second).Retries(2)).OnErrorResume(&dead))
			equal(t, "results", sorted(got), slices.Delete(upTo(100), bad, bad+1))
			equal(t, "dead letters", origins(&dead), []int{bad})
			if calls := len(tb.calls.all()); calls > 3+2*7+1 {
				t.Errorf("the search took %d calls", calls)
			}
		})
	}
}

func TestBisectWaitsOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mended := time.Now().Add(time.Minute)
		tb := table{check: func([]int) error {
			if time.Now().Before(mended) {
				return errBoom
			}
			return nil
		}}
		var dead handler
		got := collect(t, flow.Of(upTo(100)...).ProcessBatch(25, time.Minute, tb.insert, flow.Bisect(), flow.Workers(2)).OnErrorResume(&dead))
		equal(t, "results", sorted(got), upTo(100))
		equal(t, "dead letters", origins(&dead), nil)
	})
}
