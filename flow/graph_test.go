package flow_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
)

func add(a, b int) int { return a + b }

func TestFanOutReadsOnceAndCommitsWithItsSlowestBranch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, s := scripted()
		p.Send("", 0)
		var seen journal[int]
		s = s.Tap(seen.add)
		var quick flowtest.Sink[int]
		start(t, flow.Together(s.To(&quick), s.Do(func(ctx context.Context, _ int) error { return sleep(ctx, time.Minute) })))
		equal(t, "written", quick.Values(), []int{0})
		equal(t, "commit", p.Progress().Commit, 0)
		pass(time.Minute)
		equal(t, "commit", p.Progress().Commit, 1)
		equal(t, "read", seen.all(), []int{0})
	})
}

func TestFailuresInAGraphAreHandledOnce(t *testing.T) {
	var left, right, last handler
	s := flow.Of(0, 1, 2).TryMap(reject(0))
	collect(t, flow.Together(s.OnErrorResume(&left), s.TryMap(reject(1)).OnErrorResume(&right), s.Do(failOn(2))).OnErrorResume(&last))
	equal(t, "failures by handler", [][]int{origins(&left), origins(&right), origins(&last)}, [][]int{{0}, {1}, {2}})
}

func TestBranching(t *testing.T) {
	s := flow.Of(upTo(6)...)
	small, large := s.Split(func(v int) bool { return v < 2 })
	for name, tc := range map[string]struct {
		branches []flow.Stream[int]
		want     [][]int
		dead     []int
	}{
		"Split":      {[]flow.Stream[int]{small, large}, [][]int{{0, 1}, {2, 3, 4, 5}}, nil},
		"Route":      {s.Route(2, func(v int) int { return v/2 - v/5*3 }), [][]int{{0, 1}, {2, 3}}, []int{4, 5}},
		"RoundRobin": {s.RoundRobin(2), [][]int{{0, 2, 4}, {1, 3, 5}}, nil},
	} {
		bubble(t, name, func(t *testing.T) {
			var first, second flowtest.Sink[int]
			var dead handler
			collect(t, flow.Together(tc.branches[1].To(&second), tc.branches[0].To(&first)).OnErrorResume(&dead))
			equal(t, "branches", [][]int{first.Values(), second.Values()}, tc.want)
			equal(t, "dead letters", origins(&dead), tc.dead)
		})
	}
}

func TestMergeCallsLaterFunctionsOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		got := collect(t, flow.Merge(flow.Of(0, 1), flow.Of(2, 3).Do(nothing)).Tap(func(int) { time.Sleep(time.Second) }))
		equal(t, "results", sorted(got), upTo(4))
		equal(t, "time", time.Since(began), 4*time.Second)
	})
}

func TestConcatReadsEachStreamInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(ctx context.Context, _ int) error { return sleep(ctx, time.Second) }
		all := flow.Concat(flow.Of(0, 1).Do(slow), flow.Of[int](), flow.Of(2, 3))
		equal(t, "results", collect(t, all), upTo(4))
		equal(t, "results cut short", collect(t, all.Take(1)), upTo(1))
	})
}

func TestZip(t *testing.T) {
	bubble(t, "ends with the shorter stream, and commits no more of the other", func(t *testing.T) {
		_, p, s := scripted()
		p.Send("", 1, 2, 3)
		equal(t, "results", collect(t, flow.Zip(s, flow.Of(10, 20), add)), []int{11, 22})
		equal(t, "settled", p.Progress().Settled, []int64{0, 1})
	})
	bubble(t, "fails both elements of a pair", func(t *testing.T) {
		var dead handler
		collect(t, flow.Zip(flow.Of(1, 2), flow.Of(0, 1), func(a, b int) int { return a / b }).OnErrorResume(&dead))
		equal(t, "dead letters", origins(&dead), []int{0, 1})
	})
	bubble(t, "holds back the stream that is ahead", func(t *testing.T) {
		var read atomic.Int64
		start(t, flow.Zip(count(100_000).Tap(func(int) { read.Add(1) }), flow.FromChan(make(chan int)), add))
		equal(t, "elements read", read.Load(), 4096)
	})
	bubble(t, "gives back revoked elements from the middle of its queue", func(t *testing.T) {
		source, p, s := scripted()
		source.Partition("kept").Send("", 0)
		p.Send("", 1)
		start(t, flow.Zip(s, flow.FromChan(make(chan int)), add))
		p.Revoke()
		synctest.Wait()
		equal(t, "abandoned", p.Progress().Abandoned, []int64{0})
	})
}

func TestStreamCanBeRunAgainAndConcurrently(t *testing.T) {
	s := flow.Flatten(flow.Of(upTo(100)...).Batch(7, time.Hour)).Do(nothing).Take(50)
	for range 3 {
		t.Run("run", func(t *testing.T) {
			t.Parallel()
			equal(t, "results", collect(t, s), upTo(50))
		})
	}
}

func TestMermaid(t *testing.T) {
	s := flow.Of(1).Named(`a"] --> <b>`)
	chart, err := flow.Merge(s.Do(nothing), s).OnErrorResume(flow.Skip()).Mermaid()
	is(t, err, nil)
	equal(t, "chart", chart, `flowchart LR
  n0(["a#34;#93; --#62; #60;b#62;"])
  n1[["do-1"]]
  n0 --> n1
  n2["merge-1"]
  n1 --> n2
  n0 --> n2
  n3{{"handler-1"}}
  n2 --> n3
`)
}
