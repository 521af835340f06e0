package operators_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/retry"
)

func ExampleNewBreaker() {
	calls := 0
	charge := func(_ context.Context, order string) (string, error) {
		if calls++; calls <= 6 {
			return "", errors.New("connection refused")
		}
		return "charged " + order, nil
	}
	orders := flow.Of("a", "b", "c")

	bank := operators.NewBreaker("bank", operators.ProbeEvery(100*time.Millisecond))
	charged := orders.
		Process(charge, flow.Through(bank), flow.Timeout(5*time.Second)).
		RetryWithBackoff(retry.Exponential(50 * time.Millisecond))

	results, err := charged.Collect(context.Background(), flow.Logger(slog.New(slog.DiscardHandler)))
	fmt.Println(len(results), "charged; error:", err, "breaker:", bank.State())
	// Output: 3 charged; error: <nil> breaker: closed
}

func ExampleFailFast() {
	livePrice := func(context.Context, string) (int, error) { return 0, errors.New("connection refused") }
	listPrice := func(context.Context, flow.Failure) (int, error) { return 100, nil }
	products := flow.Of("tea", "jam")

	pricing := operators.NewBreaker("pricing", operators.TripAfter(1), operators.FailFast())
	prices := products.
		Process(livePrice, flow.Through(pricing)).
		Fallback(listPrice, flow.WhenIs(operators.ErrBreakerOpen))

	fmt.Println(prices.Collect(context.Background(), flow.Logger(slog.New(slog.DiscardHandler))))
	// Output: [100 100] <nil>
}

func ExampleRateLimit() {
	send := func(_ context.Context, to string) error { fmt.Println("mail to", to); return nil }
	addresses := flow.Of("a@example.com", "b@example.com")

	mailer := operators.NewBreaker("mailer")
	quota := operators.RateLimit(100, time.Second)
	sent := addresses.Do(send, flow.Through(mailer), flow.Through(quota))

	fmt.Println(sent.Run(context.Background()))
	// Output:
	// mail to a@example.com
	// mail to b@example.com
	// <nil>
}
