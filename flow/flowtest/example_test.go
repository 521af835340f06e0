package flowtest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/retry"
)

func Example() {
	var source flowtest.Source[string]
	orders := source.Partition("orders")
	orders.Send("customer-1", "tea", "milk")
	source.End()

	var sink flowtest.Sink[string]
	var dead flowtest.Sink[flow.Failure]
	sink.FailNext(1, errors.New("the database is down"))

	err := flow.From(&source).To(&sink).OnErrorResume(&dead).Run(context.Background())

	fmt.Println(sink.Values(), dead.Values()[0].Record, orders.Progress().Commit, err)
	// Output: [milk] orders@0 2 <nil>
}

func TestRetryHoldsTheCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var source flowtest.Source[string]
		orders := source.Partition("orders")
		orders.Send("customer-1", "tea")
		source.End()

		var sink flowtest.Sink[string]
		sink.FailNext(1, errors.New("the database is down"))
		pipeline := flow.From(&source).To(&sink).RetryWithBackoff(retry.Fixed(time.Hour))
		result := make(chan error)
		go func() { result <- pipeline.Run(t.Context()) }()

		time.Sleep(59 * time.Minute) // takes no real time
		if commit := orders.Progress().Commit; commit != 0 {
			t.Errorf("committed %d during the backoff", commit)
		}
		if err := <-result; err != nil || orders.Progress().Commit != 1 {
			t.Errorf("got %v with %+v", err, orders.Progress())
		}
	})
}

func TestBatchConforms(t *testing.T) {
	build := func(s flow.Stream[int]) flow.Stream[[]int] { return s.Batch(3, time.Minute) }
	flowtest.Check(t, build, 1, 2, 3, 4, 5)
}
