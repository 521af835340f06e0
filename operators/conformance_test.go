package operators_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/operators"
)

// A subject is an operator with its result type hidden.
type subject struct {
	check func(*testing.T)
	run   func(flow.Stream[event]) error
}

func subjectOf[U any](op flow.Operator[event, U]) subject {
	var inputs []event
	for i := range 20 {
		inputs = append(inputs, event{string(rune('a' + i%3)), 3 * i})
	}
	return subject{
		check: func(t *testing.T) {
			flowtest.Check(t, func(s flow.Stream[event]) flow.Stream[U] { return s.Via(op) }, inputs...)
		},
		run: func(s flow.Stream[event]) error { return s.Via(op).Run(context.Background(), unlogged) },
	}
}

func later(a, b event) event { return event{a.Key, max(a.At, b.At)} }

var subjects = map[string]subject{
	"scan":                 subjectOf(operators.Scan(keyOf, sum)),
	"fold":                 subjectOf(operators.Fold(keyOf, sum)),
	"reduce":               subjectOf(operators.Reduce(operators.NoKey, later)),
	"skip":                 subjectOf(operators.SkipFirst[event](2)),
	"distinct":             subjectOf(operators.DistinctUntilChanged(keyOf, func(e event) int { return e.At / 30 })),
	"tumbling":             subjectOf(operators.Tumbling(keyOf, 10*time.Second, sum)),
	"sliding":              subjectOf(operators.Sliding(keyOf, 10*time.Second, 4*time.Second, sum)),
	"session":              subjectOf(operators.Session(keyOf, 10*time.Second, sum, plus)),
	"tumbling, event time": subjectOf(tumbling),
	"sliding, event time":  subjectOf(sliding),
	"session, event time":  subjectOf(session),

	"takewhile": subjectOf(operators.TakeWhile(func(e event) bool { return e.At < 1000 })),
	"debounce":  subjectOf(operators.Debounce(keyOf, time.Second)),
	"sample":    subjectOf(operators.Sample(keyOf, time.Second)),
	"throttle":  subjectOf(operators.Throttle[event](1, time.Second)),
}

func TestEveryOperatorKeepsTheRulesOfFlow(t *testing.T) {
	for name, s := range subjects {
		t.Run(name, s.check)
	}
}

type transactionalSource struct{}

func (transactionalSource) Open(context.Context, *flow.Emitter[event]) (flow.Reader, error) {
	return flow.Reader{ExactlyOnce: true, Read: func(context.Context) error { return nil }}, nil
}

func TestOnlyOperatorsThatARestartCannotChangeFollowAnExactlyOnceSource(t *testing.T) {
	allowed := map[string]bool{"takewhile": true, "debounce": true, "sample": true, "throttle": true}
	for name, s := range subjects {
		err := s.run(flow.From(transactionalSource{}))
		if refused := err != nil && strings.Contains(err.Error(), "exactly-once source, because"); refused == allowed[name] {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOperatorMistakesShowAtStart(t *testing.T) {
	for want, s := range map[string]subject{
		"a function is nil":      subjectOf(operators.Scan[event, string](nil, sum)),
		"key is a *string":       subjectOf(operators.Tumbling(func(event) *string { return nil }, time.Hour, sum)),
		"key is a *int":          subjectOf(operators.Scan(func(event) *int { return nil }, sum)),
		"key is a *uint":         subjectOf(operators.Fold(func(event) *uint { return nil }, sum)),
		"key is a *bool":         subjectOf(operators.Debounce(func(event) *bool { return nil }, time.Hour)),
		"key is a *float64":      subjectOf(operators.DistinctUntilChanged(func(event) *float64 { return nil }, keyOf)),
		"MaxKeys(0)":             subjectOf(operators.Scan(keyOf, sum, operators.MaxKeys(0))),
		"ForgetAfter(0s)":        subjectOf(operators.Scan(keyOf, sum, operators.ForgetAfter(0))),
		"ForgetAfter would lose": subjectOf(operators.Fold(keyOf, sum, operators.ForgetAfter(time.Hour))),
		"SkipFirst(-1)":          subjectOf(operators.SkipFirst[event](-1)),
		"the function is nil":    subjectOf(operators.TakeWhile[event](nil)),
		"quiet time above zero":  subjectOf(operators.Debounce(keyOf, 0)),
		"interval above zero":    subjectOf(operators.Sample(keyOf, 0)),
		"Throttle(0, 1s)":        subjectOf(operators.Throttle[event](0, time.Second)),
		"size is 0s":             subjectOf(operators.Tumbling(keyOf, 0, sum)),
		"slide is 0s":            subjectOf(operators.Sliding(keyOf, time.Hour, 0, sum)),
		"give the size first":    subjectOf(operators.Sliding(keyOf, time.Second, time.Hour, sum)),
		"over 10000 windows":     subjectOf(operators.Sliding(keyOf, time.Hour, time.Millisecond, sum)),
		"merge function is nil":  subjectOf(operators.Session(keyOf, time.Hour, sum, nil)),
		"add EventTime":          subjectOf(operators.Tumbling(keyOf, time.Hour, sum).Lateness(time.Second)),
		"for EventTime is nil":   subjectOf(tumbling.EventTime(nil)),
		"Lateness is -1s":        subjectOf(tumbling.Lateness(-time.Second)),
		"to 50 years":            subjectOf(tumbling.IdleAfter(1<<63 - 1)),
		"MaxOpen(0)":             subjectOf(tumbling.MaxOpen(0)),
		"pass operators.NoKey":   subjectOf(operators.Windows[event, string, int]{}),
	} {
		if err := s.run(flow.Of[event]()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAggregatesRefuseElementsThatARestartWouldNotBringBack(t *testing.T) {
	one := flow.Of(event{"a", 1})
	results := one.Via(tumbling).Map(func(w window) event { return event{w.Key, w.Value} })
	for _, c := range []struct {
		input          flow.Stream[event]
		operator, want string
	}{
		{results, "tumbling", "cannot be aggregated again"},
		{results, "fold", "cannot be aggregated again"},
		{flow.Flatten(results.Batch(2, time.Second)), "fold", "cannot be aggregated again"},
		{flow.Flatten(one.Batch(2, time.Second)), "tumbling", "before the Batch or Zip"},
		{flow.Zip(one, flow.Of(event{"b", 2}), later), "fold", "several partitions"},
	} {
		if err := subjects[c.operator].run(c.input); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.operator, err, c.want)
		}
	}
}
