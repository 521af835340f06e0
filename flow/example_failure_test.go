package flow_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

func ExampleStage_RetryWithBackoff() {
	ctx := context.Background()
	charge := func(_ context.Context, order string) (string, error) {
		if order == "B" {
			return "", errors.New("the bank is busy")
		}
		return "invoice " + order, nil
	}
	deadLetter := flow.SinkFunc(func(_ context.Context, f flow.Failure) error {
		fmt.Printf("%v failed %d times in %s: %v\n", f.Origin, f.Attempts, f.Step, f.Err)
		return nil
	})

	invoices, err := flow.Of("A", "B", "C").
		Process(charge, flow.Timeout(time.Second)).Named("charge").
		RetryWithBackoff(retry.Exponential(time.Millisecond).Retries(2)).
		OnErrorResume(deadLetter).
		Collect(ctx)

	fmt.Println(invoices, err)
	// Output:
	// B failed 3 times in charge: the bank is busy
	// [invoice A invoice C] <nil>
}

func ExampleWhen() {
	ctx := context.Background()
	errSoldOut := errors.New("sold out")
	reserve := func(context.Context, int) error { return errSoldOut }
	backOrder := flow.SinkFunc(func(_ context.Context, f flow.Failure) error {
		fmt.Println("back-ordered", f.Input)
		return nil
	})

	err := flow.Of("7", "seven").
		TryMap(strconv.Atoi).
		Do(reserve).
		OnErrorResume(backOrder, flow.WhenIs(errSoldOut)).
		OnErrorResume(flow.Skip(), flow.WhenAs[*strconv.NumError]()).
		Run(ctx)

	fmt.Println(err)
	// Output:
	// back-ordered 7
	// <nil>
}

func ExampleStream_Fallback() {
	ctx := context.Background()
	livePrice := func(_ context.Context, item string) (string, error) {
		if item == "tea" {
			return "", errors.New("no answer")
		}
		return item + " at today's price", nil
	}

	prices, err := flow.Of("milk", "tea").
		Process(livePrice).
		Fallback(func(_ context.Context, f flow.Failure) (string, error) {
			return fmt.Sprint(f.Input, " at the list price"), nil
		}).
		Collect(ctx)

	fmt.Printf("%q %v\n", prices, err)
	// Output: ["milk at today's price" "tea at the list price"] <nil>
}

func ExampleHooks() {
	ctx := context.Background()
	pipeline := flow.Of("7", "seven").TryMap(strconv.Atoi).OnErrorResume(flow.Skip())

	hooks := flow.Hooks{
		Failed: func(_ context.Context, f flow.Failure) { fmt.Println("gave up on", f.Record, "in", f.Step) },
	}
	err := pipeline.Run(ctx, flow.Observe(hooks))

	fmt.Println(err)
	// Output:
	// gave up on source-1@1 in trymap-1
	// <nil>
}
