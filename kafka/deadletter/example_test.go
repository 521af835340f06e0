package deadletter_test

import (
	"context"
	"fmt"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
)

func ExampleParse() {
	// In a program, this is kafkasource.New(cluster, "alerts", []string{"orders.DLQ"}).
	source := flow.Of(kafka.Record{Value: []byte(`{"id":7}`), Headers: []kafka.Header{
		{Key: "__connect.errors.topic", Value: []byte("orders")},
		{Key: "__connect.errors.partition", Value: []byte("2")},
		{Key: "__connect.errors.offset", Value: []byte("42")},
		{Key: "__connect.errors.exception.message", Value: []byte("no customer")},
	}})

	err := source.
		Map(deadletter.Parse).
		Do(func(_ context.Context, l deadletter.Letter) error {
			fmt.Printf("%s failed: %s\n", l.Origin, l.Message)
			return nil
		}).
		Run(context.Background())
	if err != nil {
		fmt.Println(err)
	}
	// Output: orders[2]@42 failed: no customer
}
