// Outage charges 300 orders while the bank goes down for three seconds: once with
// retries alone, which turn the outage into dead letters, and once behind a circuit
// breaker, where the orders wait for the bank.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/retry"
)

func orders(yield func(int) bool) {
	for id := 0; id < 300 && yield(id); id++ {
		time.Sleep(10 * time.Millisecond)
	}
}

type bank struct{ opened time.Time }

func (b bank) charge(context.Context, int) error {
	if age := time.Since(b.opened); age > 500*time.Millisecond && age < 3500*time.Millisecond {
		return errors.New("connection refused")
	}
	return nil
}

func chargeAll(ctx context.Context, opts ...flow.Option) (charged, dead int, err error) {
	err = flow.FromSeq(orders).
		Do(bank{time.Now()}.charge, opts...).
		RetryWithBackoff(retry.Exponential(50*time.Millisecond)).
		Tap(func(int) { charged++ }).
		OnErrorResume(flow.SinkFunc(func(context.Context, flow.Failure) error { dead++; return nil })).
		Run(ctx, flow.Logger(slog.New(slog.DiscardHandler)))
	return charged, dead, err
}

func run(ctx context.Context, out io.Writer) error {
	charged, dead, err := chargeAll(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "retries alone: %d charged, %d dead letters\n", charged, dead)

	charged, dead, err = chargeAll(ctx, flow.Through(operators.NewBreaker("bank")))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "with a breaker: %d charged, %d dead letters\n", charged, dead)
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
