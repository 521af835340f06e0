package flow_test

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
)

var (
	quiet    = flow.Logger(slog.New(slog.DiscardHandler))
	errBoom  = errors.New("boom")
	errOther = errors.New("other")
)

type handler = flowtest.Sink[flow.Failure]

// bubble runs a subtest on a fake clock. It fails if a goroutine is left behind.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// scripted returns a source with one partition, "p", and its stream.
func scripted() (*flowtest.Source[int], *flowtest.Partition[int], flow.Stream[int]) {
	source := new(flowtest.Source[int])
	return source, source.Partition("p"), flow.From(source)
}

// A background is a run on a goroutine of its own.
type background struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

type runner interface {
	Run(context.Context, ...flow.RunOption) error
}

// start runs s until all its goroutines wait. The run ends with the test at the latest.
func start(t *testing.T, s runner, opts ...flow.RunOption) *background {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	b := &background{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		b.err = s.Run(ctx, append([]flow.RunOption{quiet}, opts...)...)
	}()
	t.Cleanup(func() { <-b.done })
	synctest.Wait()
	return b
}

func (b *background) wait() error {
	select {
	case <-b.done:
		return b.err
	case <-time.After(24 * time.Hour):
		return errors.New("the run did not end")
	}
}

func (b *background) stop() error {
	b.cancel()
	return b.wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// sleep is a call that takes d, unless its context ends.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func nothing(context.Context, int) error { return nil }

func failOn(bad ...int) func(context.Context, int) error {
	return func(_ context.Context, v int) error {
		_, err := reject(bad...)(v)
		return err
	}
}

func reject(bad ...int) func(int) (int, error) {
	return func(v int) (int, error) {
		if slices.Contains(bad, v) {
			return 0, errBoom
		}
		return v, nil
	}
}

func upTo(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

func sorted(values []int) []int { return slices.Sorted(slices.Values(values)) }

func origins(h *handler) []int {
	var values []int
	for _, f := range h.Values() {
		origin, _ := f.Origin.(int)
		values = append(values, origin)
	}
	return sorted(values)
}

// A journal is a list that several goroutines add to.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one that says %q", err, part)
		}
	}
}

func collect[T any](t *testing.T, s flow.Stream[T]) []T {
	t.Helper()
	values, err := s.Collect(t.Context(), quiet)
	is(t, err, nil)
	return values
}

type sinkOf[T any] func(flow.Env) (flow.Writer[T], error)

func (s sinkOf[T]) Open(_ context.Context, env flow.Env) (flow.Writer[T], error) { return s(env) }

func asyncSink[T any](send func(context.Context, T, func(error)) error) flow.Sink[T] {
	return sinkOf[T](func(flow.Env) (flow.Writer[T], error) { return flow.Writer[T]{Send: send}, nil })
}

type sourceOf func(*flow.Emitter[int]) (flow.Reader, error)

func (s sourceOf) Open(_ context.Context, out *flow.Emitter[int]) (flow.Reader, error) { return s(out) }

type gateFunc func(flow.GateRequest) flow.Admission

func (g gateFunc) Admit(request flow.GateRequest) flow.Admission { return g(request) }
