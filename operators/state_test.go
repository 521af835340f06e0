package operators_test

import (
	"slices"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
)

func TestScanKeepsAResultForEachKeyOfEachPartition(t *testing.T) {
	rigged(t, operators.Scan(keyOf, sum), func(r *rig[total]) {
		other := r.source.Partition("other")
		r.send("a", 1, 2)
		r.send("b", 5)
		other.Send("a", event{"a", 10})
		r.wantOut("a=1", "a=3", "b=5", "a=10")

		r.reassign()
		r.send("a", 4)
		other.Send("a", event{"a", 10})
		r.wantOut("a=1", "a=3", "b=5", "a=10", "a=4", "a=20")
	})
}

func TestScanFailsOneKeyTooManyUntilAnotherExpires(t *testing.T) {
	rigged(t, operators.Scan(keyOf, sum, operators.MaxKeys(2), operators.ForgetAfter(time.Minute)), func(r *rig[total]) {
		r.send("a", 1)
		r.send("b", 2)
		r.sleep(59 * time.Second)
		r.send("c", 3)
		r.send("a", 1)
		r.wantDead(operators.ErrStateFull, event{"c", 3})
		r.sleep(time.Second)
		r.send("c", 4)
		r.send("a", 1)
		r.wantOut("a=1", "b=2", "a=2", "c=4", "a=3")
	})
}

func TestDistinctDropsRepeatsAndForgetsTheStalestKey(t *testing.T) {
	rigged(t, operators.DistinctUntilChanged(keyOf, secondOf, operators.MaxKeys(2)), func(r *rig[event]) {
		r.send("a", 1, 1, 2, 1)
		r.send("b", 1)
		r.send("a", 1)
		r.send("c", 1)
		r.send("a", 1)
		r.send("b", 1)
		r.wantOut("a1", "a2", "a1", "b1", "c1", "b1")
		r.wantCommit(9)
	})
}

func TestFoldHoldsTheCommitButNotTheRecords(t *testing.T) {
	rigged(t, operators.Fold(keyOf, sum, operators.MaxKeys(2)), func(r *rig[total]) {
		r.send("a", 1, 2)
		r.send("b", 5)
		r.wantCommit(0)
		if got := r.p.Progress(); len(got.Settled) != 3 {
			t.Errorf("not all records are settled: %+v", got)
		}
		r.reassign()
		r.send("c", 7)
		r.send("a", 4)
		r.wantOut()
		r.end()
		r.wantOut("a=7", "b=5")
		r.wantDead(operators.ErrStateFull, event{"c", 7})
		r.wantCommit(5)
	})
}

func TestFoldCommitsNothingWhileOneResultIsUnsettled(t *testing.T) {
	rigged(t, operators.Fold(keyOf, sum), func(r *rig[total]) {
		r.out.Before = stallUntil(nil, func(v total) bool { return v.Key == "b" })
		r.send("a", 1)
		r.send("b", 2)
		r.source.End()
		r.wantOut("a=1")
		r.wantCommit(0)
		r.p.Close()
	})
}

func TestFoldTakesTheBatchesOfOnePartition(t *testing.T) {
	got, err := flow.Flatten(flow.Of(1, 2, 3).Batch(2, time.Hour)).Via(operators.Fold(operators.NoKey, plus)).Collect(t.Context())
	if err != nil || len(got) != 1 || got[0].Value != 6 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestReduceStartsFromTheFirstElement(t *testing.T) {
	least := func(a, b int) int { return min(a, b) }
	got, err := flow.Of(7, 4, 3, 8).Via(operators.Reduce(func(n int) int { return n % 2 }, least)).Collect(t.Context())
	if want := []operators.Keyed[int, int]{{Key: 1, Value: 3}, {Key: 0, Value: 4}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestSkippedRecordsAreCommitted(t *testing.T) {
	rigged(t, operators.SkipFirst[event](2), func(r *rig[event]) {
		r.send("a", 1, 2, 3)
		r.wantOut("a3")
		r.wantCommit(3)
	})
}

func TestTakeWhileLeavesTheRecordThatEndsItUncommitted(t *testing.T) {
	rigged(t, operators.TakeWhile(func(e event) bool { return e.At < 3 }), func(r *rig[event]) {
		r.send("a", 1, 2, 3, 1)
		if err := <-r.result; err != nil {
			t.Error(err)
		}
		r.wantOut("a1", "a2")
		r.wantCommit(2)
	})
}
