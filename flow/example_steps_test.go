package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/eddy/eddy/flow"
)

func ExampleStream_Process() {
	shout := func(_ context.Context, word string) (string, error) { return strings.ToUpper(word), nil }

	fmt.Println(flow.Of("a", "b", "c").Process(shout, flow.Workers(8), flow.InOrder()).Collect(context.Background()))
	// Output: [A B C] <nil>
}

func ExampleStream_OnErrorResume() {
	refuseOdd := func(_ context.Context, n int) error {
		if n%2 == 1 {
			return errors.New("it is odd")
		}
		return nil
	}
	report := flow.SinkFunc(func(_ context.Context, f flow.Failure) error {
		fmt.Println(f.Step, "gave up on", f.Input, "because", f.Err)
		return nil
	})

	fmt.Println(flow.Of(2, 3, 4).Do(refuseOdd).Named("check").OnErrorResume(report).Collect(context.Background(), flow.Logger(slog.New(slog.DiscardHandler))))
	// Output:
	// check gave up on 3 because it is odd
	// [2 4] <nil>
}

func ExampleMerge() {
	all, err := flow.Merge(flow.Of(1, 3), flow.Of(2, 4)).Collect(context.Background())
	slices.Sort(all) // they come in no set order
	fmt.Println(all, err)
	// Output: [1 2 3 4] <nil>
}

func ExampleOperator() {
	numbered := flow.OperatorFunc[string, string](func(_ context.Context, out *flow.Outlet[string]) (flow.Inlet[string], error) {
		count := 0 // each run has its own, and it needs no lock
		return flow.Inlet[string]{Element: func(scope flow.Scope, word string) {
			count++
			out.Emit(scope, fmt.Sprint(count, ":", word))
		}}, nil
	})

	fmt.Println(flow.Of("a", "b").Via(numbered).Collect(context.Background()))
	// Output: [1:a 2:b] <nil>
}
