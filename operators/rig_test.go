package operators_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/operators"
)

// yesterday is a day before the clock of a synctest bubble starts.
var yesterday = time.Date(1999, time.December, 31, 0, 0, 0, 0, time.UTC)

var unlogged = flow.Logger(slog.New(slog.DiscardHandler))

// An event happens at second At of yesterday.
type event struct {
	Key string
	At  int
}

func keyOf(e event) string     { return e.Key }
func secondOf(e event) int     { return e.At }
func timeOf(e event) time.Time { return yesterday.Add(time.Duration(e.At) * time.Second) }
func sum(total int, e event) int {
	if e.Key == "panic" {
		panic("a bad event")
	}
	return total + e.At
}
func plus(a, b int) int { return a + b }

// A rig runs one operator between a scripted source and recording sinks.
type rig[U any] struct {
	t      *testing.T
	source flowtest.Source[event]
	p      *flowtest.Partition[event]
	out    flowtest.Sink[U]
	dead   flowtest.Sink[flow.Failure]
	cancel context.CancelFunc
	result chan error
}

// rigged calls test in a bubble, with op running.
func rigged[U any](t *testing.T, op flow.Operator[event, U], test func(*rig[U])) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig[U]{t: t}
		r.p = r.source.Partition("p")
		r.start(op)
		defer r.stop()
		test(r)
	})
}

func (r *rig[U]) start(op flow.Operator[event, U]) {
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	r.result = make(chan error, 1)
	go func() {
		defer close(r.result)
		r.result <- flow.From(&r.source).Via(op).Named("op").To(&r.out, flow.Workers(4)).OnErrorResume(&r.dead, flow.Workers(4)).Run(ctx, unlogged)
	}()
	synctest.Wait()
}

func (r *rig[U]) stop() {
	r.cancel()
	if err := <-r.result; err != nil && !errors.Is(err, context.Canceled) {
		r.t.Error(err)
	}
}

func (r *rig[U]) end() {
	r.t.Helper()
	r.source.End()
	if err := <-r.result; err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig[U]) send(key string, seconds ...int) {
	for _, at := range seconds {
		r.p.Send(key, event{key, at})
	}
	synctest.Wait()
}

func (r *rig[U]) reassign() {
	r.p.Reassign()
	synctest.Wait()
}

func (r *rig[U]) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// wantOut compares all that was emitted so far, in any order.
func (r *rig[U]) wantOut(want ...string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	for _, v := range r.out.Values() {
		got = append(got, shown(v))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("emitted %q, want %q", got, want)
	}
}

// wantDead compares the origins of all failures so far, which must match cause if that is set.
func (r *rig[U]) wantDead(cause error, want ...event) {
	r.t.Helper()
	synctest.Wait()
	var got []event
	for _, f := range r.dead.Values() {
		if cause != nil && !errors.Is(f.Err, cause) {
			r.t.Errorf("%v failed with %q, want %q", f.Origin, f.Err, cause)
		}
		origin, _ := f.Origin.(event)
		got = append(got, origin)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("failed %v, want %v", got, want)
	}
}

func (r *rig[U]) wantCommit(want int64) {
	r.t.Helper()
	synctest.Wait()
	if got := r.p.Progress(); got.Commit != want {
		r.t.Fatalf("the commit is %d, want %d: %+v", got.Commit, want, got)
	}
}

type (
	window = operators.Window[string, int]
	total  = operators.Keyed[string, int]
)

func shown(v any) string {
	switch v := v.(type) {
	case window:
		origin := yesterday
		if v.Start.Year() == 2000 {
			origin = origin.AddDate(0, 0, 1)
		}
		return fmt.Sprintf("%s[%v,%v) %d=%d", v.Key, v.Start.Sub(origin).Seconds(), v.End.Sub(origin).Seconds(), v.Count, v.Value)
	case total:
		return fmt.Sprintf("%s=%d", v.Key, v.Value)
	case event:
		return fmt.Sprintf("%s%d", v.Key, v.At)
	}
	return fmt.Sprint(v)
}

// stallUntil returns a Before function that holds the matching writes until release is closed.
func stallUntil[T any](release <-chan struct{}, matches func(T) bool) func(context.Context, T) error {
	return func(ctx context.Context, v T) error {
		if !matches(v) {
			return nil
		}
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func always[T any](T) bool { return true }
