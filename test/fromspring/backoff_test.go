package fromspring

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/retry"
)

func TestSpringsBackOffsGiveTheSameCalls(t *testing.T) {
	t.Parallel()
	const second = time.Second
	always := func(err error) []error { return []error{err} }
	tenCalls, atOnce := retry.Fixed(0).Retries(9), func(n int) []float64 { return make([]float64, n) }
	choosy := tenCalls.Choose(func(_ string, err error) (retry.Policy, bool) {
		return retry.Fixed(0).Retries(1), !errors.Is(err, errInvalid)
	})
	aabbb := []error{errBusy, errBusy, errInvalid}

	for name, c := range map[string]struct {
		policy retry.Policy
		errs   []error   // by attempt; the last repeats
		waits  []float64 // in seconds
	}{
		"fixed":            {retry.Fixed(second).Retries(2), always(errBusy), []float64{1, 1}},
		"exponential":      {retry.Exponential(second).Cap(10 * second).Retries(6), always(errBusy), []float64{1, 2, 4, 8, 10, 10}},
		"a time limit":     {retry.Exponential(2 * second).Multiplier(1.5).Cap(30 * second).Forever().Within(10 * second), always(errBusy), []float64{2, 3, 4.5}},
		"fatal, wrapped":   {tenCalls, always(fmt.Errorf("charge: %w", retry.Permanent(errBusy))), atOnce(0)},
		"not retryable":    {tenCalls.Unless(retry.Is(errInvalid)), always(errInvalid), atOnce(0)},
		"still retryable":  {tenCalls.Unless(retry.Is(errInvalid)), always(errBusy), atOnce(9)},
		"not on the list":  {tenCalls.If(retry.Is(errBusy)), always(errInvalid), atOnce(0)},
		"chosen":           {choosy, always(errBusy), atOnce(1)},
		"not chosen":       {choosy, always(errInvalid), atOnce(9)},
		"chosen but fatal": {choosy, always(retry.Permanent(errBusy)), atOnce(0)},
		"reset on change":  {retry.Fixed(0).Retries(2).ResetOnChange(error.Error, 100), aabbb, atOnce(4)},
		"no reset":         {retry.Fixed(0).Retries(2), aabbb, atOnce(2)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var d diary
				waits, last := []float64{}, time.Now()
				testkit.Must(t, flow.Of("a").
					Do(func(ctx context.Context, _ string) error {
						if flow.Attempt(ctx) > 1 {
							waits, last = append(waits, time.Since(last).Seconds()), time.Now()
						}
						return c.errs[min(flow.Attempt(ctx), len(c.errs))-1]
					}).
					RetryWithBackoff(c.policy).
					OnErrorResume(d.recoverer()).
					Run(t.Context(), quiet))
				testkit.Equal(t, "waits", waits, c.waits)
				d.want(t, fmt.Sprint("recovered a ", len(c.waits)+1, " ", c.errs[len(c.errs)-1]))
			})
		})
	}
}

func TestAnUnlimitedBackOffNeverRecoversAndAStopEndsItAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const limit = time.Hour + time.Second/2
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		var d diary
		calls, began := 0, time.Now()
		err := flow.Of("a").
			Do(func(context.Context, string) error { calls++; return errBusy }).
			RetryWithBackoff(retry.Exponential(time.Second).Cap(10*time.Second).Forever()).
			OnErrorResume(d.recoverer()).
			Run(ctx, quiet)
		testkit.Equal(t, "error", err, context.DeadlineExceeded)
		testkit.Equal(t, "time", time.Since(began), limit)
		testkit.Equal(t, "calls", calls, 5+(3600-15)/10) // at 0, 1, 3, 7 and 15 s, and then every 10 s
		d.want(t)
	})
}
