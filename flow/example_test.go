package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

func Example() {
	charge := func(ctx context.Context, pence int) (string, error) {
		if pence == 250 && flow.Attempt(ctx) < 3 {
			return "", errors.New("the bank is busy")
		}
		return fmt.Sprintf("%dp on attempt %d", pence, flow.Attempt(ctx)), nil
	}
	var dead []any
	deadLetter := flow.SinkFunc(func(_ context.Context, f flow.Failure) error {
		dead = append(dead, f.Origin)
		return nil
	})

	charged, err := flow.Of("250", "ten", "99").
		TryMap(strconv.Atoi).
		Process(charge).
		RetryWithBackoff(retry.Fixed(50*time.Millisecond)).
		OnErrorResume(deadLetter).
		Collect(context.Background(), flow.Logger(slog.New(slog.DiscardHandler)))

	fmt.Println(len(charged), "charged;", "dead:", dead, "error:", err)
	// Output: 2 charged; dead: [ten] error: <nil>
}

func ExampleStream_Batch() {
	batches, _ := flow.Of(1, 2, 3, 4, 5).Batch(2, time.Minute).Collect(context.Background())
	fmt.Println(batches)
	// Output: [[1 2] [3 4] [5]]
}

func ExampleStream_All() {
	for n, err := range flow.Of(1, 2, 3, 4).Map(func(n int) int { return n * n }).Take(3).All(context.Background()) {
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 4 <nil>
	// 9 <nil>
}

func ExampleStream_ProcessBatch() {
	insert := func(_ context.Context, rows []*flow.Item[int, string]) error {
		for _, row := range rows {
			if row.Value < 0 {
				row.Fail(errors.New("negative"))
			} else {
				row.Succeed("row " + strconv.Itoa(row.Value))
			}
		}
		return nil
	}
	rows, _ := flow.Of(1, -2, 3).
		ProcessBatch(100, time.Minute, insert).
		OnErrorReturn("rejected").
		Collect(context.Background(), flow.Logger(slog.New(slog.DiscardHandler)))
	fmt.Printf("%q\n", rows)
	// Output: ["row 1" "rejected" "row 3"]
}

func ExampleZip() {
	even, odd := flow.Of(1, 2, 3, 4, 5).Split(func(n int) bool { return n%2 == 0 })
	pairs, _ := flow.Zip(odd, even, func(a, b int) [2]int { return [2]int{a, b} }).Collect(context.Background())
	fmt.Println(pairs)
	// Output: [[1 2] [3 4]]
}

func ExampleStream_Split() {
	small, large := flow.Of(5, 250, 20).Split(func(pence int) bool { return pence < 100 })
	review := func(_ context.Context, pence int) error {
		fmt.Println("reviewed", pence)
		return nil
	}
	all, err := flow.Merge(small, large.Do(review)).Collect(context.Background())
	fmt.Println(len(all), err)
	// Output:
	// reviewed 250
	// 3 <nil>
}
