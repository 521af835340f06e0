package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestDo(t *testing.T) {
	for name, c := range map[string]struct {
		policy   Policy
		deadline time.Duration
		calls    []time.Duration
		end      time.Duration
		is       []error
	}{
		"count spent":    {Exponential(sec), time.Hour, seconds(0, 1, 3, 7), 7 * sec, []error{errBusy}},
		"time spent":     {Exponential(sec).Forever().Within(15 * sec), time.Hour, seconds(0, 1, 3, 7, 15), 15 * sec, []error{errBusy}},
		"context ends":   {Fixed(time.Hour), sec, seconds(0), sec, []error{errBusy, context.DeadlineExceeded}},
		"invalid policy": {Policy{}, time.Hour, nil, 0, []error{errNoBackoff}},
		"invalid choice": {Fixed(sec).Choose(func(any, error) (Policy, bool) { return Policy{}, true }), time.Hour, seconds(0), 0, []error{errBusy, errNoBackoff}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				start := time.Now()
				var calls []time.Duration
				err := Do(ctx, c.policy, func(context.Context) error {
					calls = append(calls, time.Since(start))
					return errBusy
				})
				if !slices.Equal(calls, c.calls) || time.Since(start) != c.end {
					t.Errorf("calls at %v, end at %v; want %v, %v", calls, time.Since(start), c.calls, c.end)
				}
				for _, want := range c.is {
					if !errors.Is(err, want) {
						t.Errorf("%v does not match %v", err, want)
					}
				}
			})
		})
	}
}

func ExampleDoValue() {
	calls := 0
	price, err := DoValue(context.Background(), Exponential(time.Millisecond), func(context.Context) (int, error) {
		if calls++; calls < 3 {
			return 0, errors.New("busy")
		}
		return 42, nil
	})
	fmt.Println(price, err, calls)
	// Output: 42 <nil> 3
}
