package retry_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

type Order struct{ Priority bool }

var ErrQuota = errors.New("over quota")

func Example() {
	ctx, orders := context.Background(), flow.Of(Order{})
	charge := func(context.Context, Order) error { return nil }
	ping := func(context.Context) error { return retry.Permanent(errors.New("no such host")) }

	policy := retry.Exponential(time.Second).Cap(10 * time.Second).Jitter(0.2).Retries(6)

	charged := orders.Do(charge).RetryWithBackoff(policy) // in a pipeline
	err := retry.Do(ctx, policy, ping)                    // alone; DoValue returns a result too

	fmt.Println(charged.Run(ctx), err)
	// Output: <nil> no such host
}

func ExamplePolicy_Choose() {
	policy := retry.Exponential(time.Second).Choose(func(o Order, err error) (retry.Policy, bool) {
		return retry.Fixed(time.Minute).Retries(30), o.Priority && errors.Is(err, ErrQuota)
	})

	fmt.Println(policy.Next(new(retry.State), Order{}, ErrQuota))
	fmt.Println(policy.Next(new(retry.State), Order{Priority: true}, ErrQuota))
	// Output:
	// 1s true
	// 1m0s true
}

func ExamplePolicy_ResetOnChange() {
	isQuota := func(err error) bool { return errors.Is(err, ErrQuota) }
	policy := retry.Exponential(time.Second).Retries(3).ResetOnChange(isQuota, 10)

	var state retry.State
	for _, err := range []error{ErrQuota, ErrQuota, errors.New("timeout")} {
		fmt.Println(policy.Next(&state, nil, err))
	}
	// Output:
	// 1s true
	// 2s true
	// 1s true
}
