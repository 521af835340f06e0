package operators_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/retry"
)

func TestRateLimitCountsRetriesAndSpendsNoAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var calls atomic.Int64
		r := runGated(t, arrivingEvery(0, 50).Do(func(ctx context.Context, _ int) error {
			if n, allowed := calls.Add(1), 10+int64(time.Since(start).Round(time.Millisecond)/(100*time.Millisecond)); n > allowed {
				t.Errorf("call %d came after %v", n, time.Since(start))
			}
			if flow.Attempt(ctx) == 1 {
				return errGatedDown
			}
			return nil
		}, flow.Workers(8), flow.Through(operators.RateLimit(10, time.Second))).RetryWithBackoff(retry.Fixed(time.Millisecond).Retries(1)))
		if len(r.done) != 50 || calls.Load() != 100 || r.took.Round(time.Millisecond) != 9*time.Second {
			t.Errorf("%d done by %d calls in %v", len(r.done), calls.Load(), r.took)
		}
	})
}

func TestRateLimitIsSharedByItsStages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := flow.Through(operators.RateLimit(1, time.Second))
		r := runGated(t, flow.Of(1, 2, 3).Do(failingOnZero, gate).Do(failingOnZero, gate).Stream)
		if len(r.done) != 3 || r.took.Round(time.Millisecond) != 5*time.Second {
			t.Errorf("%d done in %v", len(r.done), r.took)
		}
	})
}

func TestRateLimitBehindABreakerHoldsItsProbesToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failed atomic.Int64
		r := runGated(t, arrivingEvery(0, 10).
			Do(downBetween(0, 58*time.Second, &failed), flow.Workers(4),
				flow.Through(operators.NewBreaker("bank", operators.TripAfter(1))),
				flow.Through(operators.RateLimit(1, 5*time.Second))).Stream)
		if len(r.done) != 10 || failed.Load() != 12 {
			t.Errorf("%d done, after %d failed calls", len(r.done), failed.Load())
		}
	})
}
