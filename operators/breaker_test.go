package operators_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/retry"
)

var errGatedDown = errors.New("connection refused")

// gatedRun is what became of a stream's elements.
type gatedRun struct {
	done []int
	dead []flow.Failure
	took time.Duration
	log  string
}

func runGated(t *testing.T, s flow.Stream[int], opts ...flow.RunOption) gatedRun {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Hour)
	defer cancel()
	var r gatedRun
	var log strings.Builder
	var err error
	start := time.Now()
	r.done, err = s.OnErrorResume(flow.SinkFunc(func(_ context.Context, f flow.Failure) error {
		r.dead = append(r.dead, f)
		return nil
	})).Collect(ctx, append(opts, flow.Logger(slog.New(slog.NewTextHandler(&log, nil))))...)
	if err != nil {
		t.Fatal(err)
	}
	r.took, r.log = time.Since(start), log.String()
	return r
}

// arrivingEvery is a stream of 0 to n-1.
func arrivingEvery(gap time.Duration, n int) flow.Stream[int] {
	return flow.FromSeq(func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
			time.Sleep(gap)
		}
	})
}

// downBetween is a dependency that answers in 10 ms, and counts the calls that it fails.
func downBetween(from, until time.Duration, failed *atomic.Int64) func(context.Context, int) error {
	start := time.Now()
	return func(context.Context, int) error {
		at := time.Since(start)
		time.Sleep(10 * time.Millisecond)
		if at >= from && at < until {
			failed.Add(1)
			return errGatedDown
		}
		return nil
	}
}

func TestBreakerRidesOutAMinutesOutageUnderLoad(t *testing.T) {
	for _, keys := range []int{1, 200} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var failed atomic.Int64
				r := runGated(t, arrivingEvery(20*time.Millisecond, 3600).
					KeyBy(func(n int) int { return n % keys }).
					Do(downBetween(10*time.Second, 70*time.Second, &failed), flow.Workers(32), flow.Through(operators.NewBreaker("bank"))).
					RetryWithBackoff(retry.Fixed(100*time.Millisecond)))

				if len(r.done) != 3600 || len(r.dead) != 0 {
					t.Fatalf("%d done and %d dead", len(r.done), len(r.dead))
				}
				if failed.Load() < 55 || failed.Load() > 70 {
					t.Errorf("%d calls failed, want about one a second", failed.Load())
				}
				if keys > 1 && r.took > 73*time.Second {
					t.Errorf("drained after %v", r.took)
				}
				next := map[int]int{}
				for _, n := range r.done {
					if n/keys != next[n%keys] {
						t.Fatalf("%d is out of its key's order", n)
					}
					next[n%keys]++
				}
				if strings.Count(r.log, "breaker opened") != 1 || strings.Count(r.log, "breaker closed") != 1 {
					t.Errorf("logged:\n%s", r.log)
				}
			})
		})
	}
}

func TestBreakerExcusesRunningCallsAndProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// With no retries, any attempt that is spent is a dead letter.
		r := runGated(t, arrivingEvery(0, 100).
			Do(downBetween(0, time.Minute, new(atomic.Int64)), flow.Workers(50), flow.Through(operators.NewBreaker("bank", operators.TripAfter(1)))).Stream)
		if len(r.done) != 100 {
			t.Errorf("%d done and %d dead", len(r.done), len(r.dead))
		}
	})
}

func TestBreakerSpendsOneAttemptForEachPatience(t *testing.T) {
	for patience, want := range map[time.Duration]int{4 * time.Minute: 2, math.MaxInt64: 0} {
		synctest.Test(t, func(t *testing.T) {
			breaker := operators.NewBreaker("bank", operators.TripAfter(1), operators.Patience(patience))
			r := runGated(t, arrivingEvery(0, 100).Do(downBetween(0, 10*time.Minute, new(atomic.Int64)), flow.Through(breaker)).Stream)
			if len(r.dead) != want {
				t.Errorf("with a patience of %v, %d are dead, want %d", patience, len(r.dead), want)
			}
		})
	}
}

func TestBreakerIgnoresErrorsThatAreNotTheDependencys(t *testing.T) {
	for _, err := range []error{retry.Permanent(errGatedDown), errors.New("no such account"), context.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			breaker := operators.NewBreaker("bank", operators.TripOn(func(err error) bool {
				if errors.Is(err, context.Canceled) {
					panic("a faulty predicate")
				}
				return errors.Is(err, errGatedDown)
			}))
			r := runGated(t, arrivingEvery(0, 50).Do(func(context.Context, int) error { return err }, flow.Through(breaker)).Stream)
			if len(r.dead) != 50 || r.took != 0 || breaker.State() != operators.BreakerClosed {
				t.Errorf("%v: %d dead after %v, and the breaker is %s", err, len(r.dead), r.took, breaker.State())
			}
		})
	}
}

func TestBreakerIsNotClosedOrDelayedByAPermanentlyFailingProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bank := downBetween(0, 10*time.Second, new(atomic.Int64))
		r := runGated(t, arrivingEvery(0, 40).Do(func(ctx context.Context, n int) error {
			if n%2 == 1 {
				return retry.Permanent(errors.New("odd"))
			}
			return bank(ctx, n)
		}, flow.Through(operators.NewBreaker("bank", operators.TripAfter(1)))).Stream)
		if len(r.done) != 20 || strings.Count(r.log, "breaker opened") != 1 || r.took > 11*time.Second {
			t.Errorf("%d done after %v; logged:\n%s", len(r.done), r.took, r.log)
		}
	})
}

func failingOnZero(_ context.Context, n int) error {
	if n == 0 {
		return errors.New("internal server error")
	}
	return nil
}

func TestBreakerIsNotHeldOpenByAPoisonProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		r := runGated(t, arrivingEvery(5*time.Second, 4).
			Do(failingOnZero, flow.Through(operators.NewBreaker("bank"))).
			RetryWithBackoff(retry.Fixed(time.Millisecond).Retries(6)).
			Tap(func(n int) {
				if waited := time.Since(start) - time.Duration(n)*5*time.Second; waited > 2100*time.Millisecond {
					t.Errorf("%d waited %v", n, waited)
				}
			}))
		if !slices.Equal(r.done, []int{1, 2, 3}) || len(r.dead) != 1 || r.dead[0].Attempts != 7 || r.took != 20*time.Second {
			t.Errorf("done %v and dead %v after %v", r.done, r.dead, r.took)
		}
	})
}

func TestBreakerIsClosedByASlowProbeThoughAPoisonOneFailedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowUnlessPoison := func(_ context.Context, n int) error {
			if n == 0 {
				return errGatedDown
			}
			time.Sleep(2500 * time.Millisecond)
			return nil
		}
		r := runGated(t, arrivingEvery(5*time.Second, 4).
			Do(slowUnlessPoison, flow.Workers(4), flow.Through(operators.NewBreaker("bank"))).
			RetryWithBackoff(retry.Fixed(time.Millisecond).Retries(6)))
		if len(r.done) != 3 || len(r.dead) != 1 || r.took > time.Minute {
			t.Errorf("done %v and dead %v after %v", r.done, r.dead, r.took)
		}
	})
}

func TestBreakerGivesUpALonePoisonRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runGated(t, flow.Of(0).Do(failingOnZero, flow.Through(operators.NewBreaker("bank"))).RetryWithBackoff(retry.Fixed(time.Second)))
		if len(r.dead) != 1 || r.dead[0].Attempts != 4 || r.took.Round(time.Minute) != 5*time.Minute {
			t.Errorf("dead %v after %v", r.dead, r.took)
		}
	})
}

func TestBreakerIsNotHeldOpenByAProbeThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var calls atomic.Int32
		var late int
		r := runGated(t, arrivingEvery(500*time.Millisecond, 10).Do(func(context.Context, int) error {
			switch calls.Add(1) {
			case 1:
				return errGatedDown
			case 2:
				time.Sleep(time.Hour)
			}
			return nil
		}, flow.Workers(2), flow.Through(operators.NewBreaker("bank", operators.TripAfter(1)))).Tap(func(int) {
			if time.Since(start) > 5*time.Second {
				late++
			}
		}))
		if len(r.done) != 10 || late != 1 {
			t.Errorf("%d done, %d of them late", len(r.done), late)
		}
	})
}

func TestBreakerLetsAFallbackRunWhileItIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		breaker := operators.NewBreaker("bank", operators.TripAfter(1), operators.FailFast(), operators.ProbeEvery(100*time.Millisecond))
		r := runGated(t, arrivingEvery(time.Second, 6).
			Do(downBetween(time.Second, 4*time.Second, new(atomic.Int64)), flow.Through(breaker)).
			OnErrorReturn(-1, flow.WhenIs(operators.ErrBreakerOpen)))
		if !slices.Equal(r.done, []int{0, -1, -1, -1, 4, 5}) || len(r.dead) != 0 {
			t.Errorf("done %v and dead %v", r.done, r.dead)
		}
	})
}

func TestBreakerWakesEveryStageThatSharesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := flow.Through(operators.NewBreaker("bank", operators.TripAfter(1), operators.ProbeEvery(time.Minute)))
		bank := downBetween(0, time.Second, new(atomic.Int64))
		r := runGated(t, flow.Merge[int](flow.Of(1, 2).Do(bank, gate), flow.Of(3, 4).Do(bank, gate)))
		if len(r.done) != 4 || r.took > 61*time.Second {
			t.Errorf("done %v after %v", r.done, r.took)
		}
	})
}

type pipelineWatcher func(flow.Pipeline)

func (w pipelineWatcher) Observe(p flow.Pipeline) flow.Hooks { go w(p); return flow.Hooks{} }

func TestBreakerShowsItsStateToObservers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watch := pipelineWatcher(func(p flow.Pipeline) {
			breaker, _ := p.Stages(0)[0].Gates[0].(*operators.Breaker)
			for _, want := range []operators.BreakerState{operators.BreakerClosed, operators.BreakerOpen, operators.BreakerHalfOpen} {
				time.Sleep(500 * time.Millisecond)
				if breaker.Name() != "bank" || breaker.State() != want {
					t.Errorf("%s is %s, want %s", breaker.Name(), breaker.State(), want)
				}
				time.Sleep(500 * time.Millisecond)
			}
		})
		var calls atomic.Int32
		runGated(t, arrivingEvery(5*time.Second, 1).Do(func(context.Context, int) error {
			time.Sleep(time.Second)
			if calls.Add(1) == 1 {
				return errGatedDown
			}
			return nil
		}, flow.Through(operators.NewBreaker("bank", operators.TripAfter(1)))).Stream, flow.Observe(watch))
	})
}

func TestBreakerThatIsOpenDoesNotDelayAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		breaker := operators.NewBreaker("bank", operators.TripAfter(1), operators.ProbeEvery(time.Hour))
		err := flow.Of(0, 0, 0).Do(failingOnZero, flow.Through(breaker)).Run(ctx, flow.Logger(slog.New(slog.DiscardHandler)))
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestGateMistakesShowAtStart(t *testing.T) {
	for want, gate := range map[string]flow.Gate{
		"nil or empty":     (*operators.Breaker)(nil),
		"name is empty":    operators.NewBreaker(""),
		"TripAfter(0)":     operators.NewBreaker("b", operators.TripAfter(0)),
		"TripOn(nil)":      operators.NewBreaker("b", operators.TripOn(nil)),
		"ProbeEvery(0s)":   operators.NewBreaker("b", operators.ProbeEvery(0)),
		"Patience(-1s)":    operators.NewBreaker("b", operators.Patience(-time.Second)),
		"RateLimit(0, 1s)": operators.RateLimit(0, time.Second),
		"RateLimit(1, 0s)": operators.RateLimit(1, 0),
	} {
		if err := flow.Of(1).Do(failingOnZero, flow.Through(gate)).Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
