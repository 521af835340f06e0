package kafkatest_test

import (
	"context"
	"fmt"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func ExampleStart() {
	ctx := context.Background()
	server, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer server.Close()
	client, err := kafkatest.Dial(server.Cluster())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	if err := client.CreateTopic(ctx, "orders", 1); err != nil {
		panic(err)
	}
	if _, err := client.Produce(ctx, "orders", []kafka.Record{{Value: []byte("tea")}}); err != nil {
		panic(err)
	}
	records, err := client.Records(ctx, "orders")
	if err != nil {
		panic(err)
	}
	fmt.Println(records[0].Offset, string(records[0].Value))
	// Output: 0 tea
}
