package flowtest_test

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
)

var quiet = flow.Logger(slog.New(slog.DiscardHandler))

func TestProgressFollowsEachRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var source flowtest.Source[string]
		release := make(chan struct{})
		sink := flowtest.Sink[string]{Before: func(_ context.Context, v string) error {
			if v == "slow" {
				<-release
			}
			return nil
		}}
		p := source.Partition("p")
		p.Send("a", "quick", "slow", "behind")
		p.Fail("b", "bad", errors.New("unreadable"))
		go flow.From(&source).To(&sink, flow.Workers(2)).OnErrorResume(flow.Skip()).Run(t.Context(), quiet) //nolint:errcheck // ends with the test

		expect := func(want flowtest.Progress) {
			t.Helper()
			synctest.Wait()
			if got := p.Progress(); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		expect(flowtest.Progress{Commit: 1, Settled: []int64{0, 3}, Failed: []int64{3}, Pending: []int64{1, 2}})
		p.Revoke()
		expect(flowtest.Progress{Commit: 1, Settled: []int64{0, 3}, Failed: []int64{3}, Pending: []int64{1}, Abandoned: []int64{2}})
		close(release)
		expect(flowtest.Progress{Commit: 2, Settled: []int64{0, 1, 3}, Failed: []int64{3}, Abandoned: []int64{2}})
		p.Reassign()
		expect(flowtest.Progress{Commit: 4, Settled: []int64{2, 3}, Failed: []int64{3}})
	})
}

func TestNextRunReadsFromTheCommitWithItsMarks(t *testing.T) {
	var source flowtest.Source[int]
	p := source.Partition("p")
	p.Send("k", 1, 2, 3)
	source.End()
	refused := errors.New("refused")
	var sink flowtest.Sink[int]
	sink.FailNext(1, nil)
	sink.FailNext(1, refused)
	pipeline := flow.From(&source).Do(func(ctx context.Context, _ int) error {
		scope, _ := flow.ScopeOf(ctx)
		if scope.Position() == 0 {
			scope.Partition().SetMark("seen", 7)
		}
		return nil
	}).To(&sink)

	if err := pipeline.Run(t.Context(), quiet); !errors.Is(err, refused) || p.Progress().Commit != 1 {
		t.Fatalf("the first run returned %v with %+v", err, p.Progress())
	}
	if err := pipeline.Run(t.Context(), quiet); err != nil {
		t.Fatal(err)
	}
	if got := p.Progress(); got.Commit != 3 || got.Marks["seen"] != 7 || !slices.Equal(sink.Values(), []int{1, 2, 3}) {
		t.Errorf("got %v with %+v", sink.Values(), got)
	}
}
