package fromspring

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/retry"
)

func TestAFailedIndexIsRetriedAndRecoveredAlone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var d, done diary
		orders, deadLetter := flow.Of(0, 1, 2, 3, 4), d.recoverer()
		save := func(_ context.Context, n int) error {
			if done.note(n); n == 2 {
				return errBusy
			}
			return nil
		}

		saved := orders.
			ProcessBatch(100, time.Second, func(ctx context.Context, items []*flow.Item[int, int]) error {
				for _, item := range items {
					if err := save(ctx, item.Value); err != nil {
						item.Fail(err)
						break // the items after it are offered again
					}
					item.Succeed(item.Value)
				}
				return nil
			}).
			RetryWithBackoff(retry.Fixed(time.Second).Retries(2)).
			OnErrorResume(deadLetter)

		got, err := saved.Collect(t.Context(), quiet)
		testkit.Must(t, err)
		testkit.Equal(t, "saved", got, []int{0, 1, 3, 4})
		done.wantInAnyOrder(t, "0", "1", "2", "2", "2", "3", "4")
		d.want(t, "recovered 2 3 busy")
	})
}

func TestAWholeBatchIsRetriedUnchangedAndAFailingRecovererRepeatsOneMember(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var calls, events diary
		testkit.Must(t, flow.Of(0, 1, 2).Batch(3, time.Hour).
			Do(func(_ context.Context, batch []int) error { calls.note(batch); return errBusy }).
			RetryWithBackoff(retry.Fixed(time.Second).Retries(2)).
			OnErrorResume(flow.SinkFunc(func(ctx context.Context, f flow.Failure) error {
				if f.Input == 1 && flow.Attempt(ctx) == 1 {
					return errInvalid
				}
				return nil
			})).
			Run(t.Context(), quiet, flow.Observe(flow.Hooks{
				Retrying: func(f flow.Failure, _ time.Duration) { events.note("retrying", f.Input, f.Attempts) },
				Failed:   func(_ context.Context, f flow.Failure) { events.note("failed", f.Input) },
				Handled:  func(f flow.Failure, _ string, err error) { events.note("handled", f.Input, err) },
			})))
		calls.want(t, "[0 1 2]", "[0 1 2]", "[0 1 2]")
		events.wantInAnyOrder(t, "retrying [0 1 2] 1", "retrying [0 1 2] 2", "failed 0", "failed 1", "failed 2",
			"handled 0 <nil>", "handled 1 invalid", "handled 1 <nil>", "handled 2 <nil>")
	})
}
