package deadletter_test

import (
	"context"
	"fmt"
	"log"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/kafka/kafkatest"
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

func ExampleQueue_Replay() {
	ctx := context.Background()
	cluster, stop := clusterWithDeadLetters(ctx)
	defer stop()

	queue, err := deadletter.Open(ctx, cluster, "orders.DLQ")
	if err != nil {
		log.Panic(err)
	}
	var summary deadletter.Summary
	for letter, err := range queue.Letters(ctx, deadletter.Filter{}) {
		if err != nil {
			log.Panic(err)
		}
		summary.Add(letter)
	}
	commonest := summary.Causes()[0]
	result, err := queue.Replay(ctx,
		deadletter.Filter{CauseID: commonest.ID},
		deadletter.ReplayOptions{Reason: "the gateway is back", Rate: 100})
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("replayed %d: %s\n", result.Done, commonest.Pattern)
	// Output: replayed 2: charge *: timeout
}

func clusterWithDeadLetters(ctx context.Context) (_ kafka.Cluster, stop func()) {
	must := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	server, err := kafkatest.Start()
	must(err)
	client, err := kafkatest.Dial(server.Cluster())
	must(err)
	defer client.Close()
	must(client.CreateTopic(ctx, "orders", 1))
	must(client.CreateTopic(ctx, "orders.DLQ", 1))
	for _, message := range []string{"charge 17: timeout", "no customer", "charge 21: timeout"} {
		_, err = client.Produce(ctx, "orders.DLQ", []kafka.Record{{Headers: []kafka.Header{
			{Key: "kafka_dlt-original-topic", Value: []byte("orders")},
			{Key: "kafka_dlt-exception-message", Value: []byte(message)},
		}}})
		must(err)
	}
	return server.Cluster(), func() { must(server.Close()) }
}
