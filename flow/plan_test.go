package flow_test

import (
	"context"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

func TestMistakesShowBeforeAnyElementFlows(t *testing.T) {
	s := flow.Of(1).Tap(func(int) { t.Error("an element flowed") })
	half, _ := s.Split(func(int) bool { return true })
	stage := s.Do(nothing)
	async := asyncSink(func(context.Context, int, func(error)) error { return nil })
	policy := retry.Fixed(time.Second)
	gate := gateFunc(func(flow.GateRequest) flow.Admission { return flow.Admission{} })
	for _, tc := range []struct {
		stream runner
		says   string
	}{
		{flow.Stream[int]{}.Take(1), "zero value"},
		{flow.Flatten[int](nil), "zero value"},
		{flow.Merge(s, nil), "zero value"},
		{flow.Merge[int](), "at least one stream"},
		{flow.From[int](nil), "the source is nil"},
		{flow.FromChan[int](nil), "the channel is nil"},
		{flow.Tick(0), "interval above zero"},
		{s.Map[int](nil), `step "map-1": the function is nil`},
		{s.Do(nil), "the function is nil"},
		{s.To(flow.SinkFunc[int](nil)), "the sink is nil"},
		{s.OnErrorResume(nil), "the handler is nil"},
		{s.Do(nothing, nil), "an option is nil"},
		{s.Do(nothing, flow.Workers(0)), "flow.Workers(0)"},
		{s.Do(nothing, flow.Timeout(0)), "flow.Timeout(0s)"},
		{s.Do(nothing, flow.Timeout(30_000)), "give it a unit"},
		{s.KeyBy(func(n int) *int { return &n }), "the key is a *int"},
		{s.Do(nothing, flow.Buffer(0)), "flow.Buffer(0)"},
		{s.Do(nothing, flow.Bisect()), "ProcessBatch alone"},
		{s.OnErrorReturn(0, flow.Through(gate)), "healthy elements"},
		{s.Batch(0, time.Second), "batch size of 0"},
		{s.ProcessBatch(1, 0, succeedAll), "wait of 0s"},
		{s.Take(-1), "Take(-1)"},
		{s.RoundRobin(0)[0], "0 branches"},
		{half, "only 1 of its 2 branches"},
		{s.Named("x").Take(1).Named("x"), `two steps are named "x"`},
		{flow.Merge(stage, stage.RetryWithBackoff(policy)), "branch after that call"},
		{flow.Concat(s, s), "cannot wait its turn"},
		{stage.RetryWithBackoff(policy.Retries(-1)), `step "do-1"`},
		{stage.RetryWithBackoff(policy.Choose(func(string, error) (retry.Policy, bool) { return policy, true })), "string"},
		{s.To(async).RetryWithBackoff(policy), "confirms asynchronously"},
		{s.To(async, flow.Timeout(time.Second)), "confirms asynchronously"},
		{s.To(asyncSink[int](nil)), "either a Write or a Send"},
		{s.To(sinkOf[int](func(flow.Env) (flow.Writer[int], error) { panic("oops") })), `step "sink-1": panic: oops`},
	} {
		says(t, tc.stream.Run(t.Context()), tc.says)
	}
	says(t, s.Run(t.Context(), flow.Grace(-1), flow.Logger(nil), flow.Observe(nil)), "flow.Grace", "flow.Logger", "flow.Observe")
	_, err := half.Mermaid()
	says(t, err, "branches")
}

func TestStepsThatOpenedAreClosedWhenALaterOneCannot(t *testing.T) {
	closed := false
	err := flow.From(sourceOf(func(*flow.Emitter[int]) (flow.Reader, error) {
		return flow.Reader{
			Read:  func(context.Context) error { t.Error("the source was read"); return nil },
			Close: func(context.Context) error { closed = true; return nil },
			Info:  "orders",
		}, nil
	})).To(sinkOf[int](func(env flow.Env) (flow.Writer[int], error) {
		equal(t, "sources", env.Sources[string](), []string{"orders"})
		return flow.Writer[int]{}, errBoom
	})).Run(t.Context())
	is(t, err, errBoom)
	equal(t, "closed", closed, true)
}
