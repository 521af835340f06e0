package kafkasource_test

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"time"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/sources/kafkasource"
)

// clusterWith starts an embedded broker whose topics each hold the orders 1 to 3, placed an hour apart.
func clusterWith(topics ...string) (_ kafka.Cluster, stop func()) {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	server, err := kafkatest.Start()
	must(err)
	client, err := kafkatest.Dial(server.Cluster())
	must(err)
	defer client.Close()
	var orders []kafka.Record
	for id := 1; id <= 3; id++ {
		orders = append(orders, kafka.Record{Value: fmt.Appendf(nil, `{"ID":%d}`, id), Timestamp: time.Now().Add(time.Duration(id-3) * time.Hour)})
	}
	for _, topic := range topics {
		must(client.CreateTopic(context.Background(), topic, 1))
		_, err = client.Produce(context.Background(), topic, orders)
		must(err)
	}
	return server.Cluster(), func() { must(server.Close()) }
}

type Order struct{ ID int }

func bill(_ context.Context, order Order) error {
	fmt.Println("billed order", order.ID)
	return nil
}

func ExampleNew() {
	cluster, stop := clusterWith("orders")
	defer stop()
	ctx := context.Background()

	err := kafkasource.New(cluster, "billing", []string{"orders"}, kafkasource.StopAtEnd()).
		TryMap(kafka.DecodeJSON[Order]).
		Do(bill).
		Run(ctx)

	fmt.Println(err)
	// Output:
	// billed order 1
	// billed order 2
	// billed order 3
	// <nil>
}

// A backfill reads from a time to the present under a group of its own, and can be interrupted and run again.
func ExampleStartAt() {
	cluster, stop := clusterWith("orders")
	defer stop()

	recent := kafkasource.New(cluster, "billing-backfill", []string{"orders"},
		kafkasource.StartAt(time.Now().Add(-90*time.Minute)),
		kafkasource.StopAtEnd())

	for range 2 {
		fmt.Println(recent.TryMap(kafka.DecodeJSON[Order]).Collect(context.Background(), quiet))
	}
	// Output:
	// [{2} {3}] <nil>
	// [] <nil>
}

func ExampleMatching() {
	cluster, stop := clusterWith("orders.eu", "orders.us", "orders.eu.DLQ", "refunds")
	defer stop()

	regions := kafkasource.Matching(regexp.MustCompile(`^orders\.`))

	counts := map[string]int{}
	err := kafkasource.New(cluster, "billing", nil, regions, kafkasource.StopAtEnd()).
		Tap(func(r kafka.Record) { counts[r.Topic]++ }).
		Run(context.Background(), quiet)
	fmt.Println(counts, err)
	// Output: map[orders.eu:3 orders.us:3] <nil>
}

func ExamplePausedBy() {
	cluster, stop := clusterWith("orders")
	defer stop()

	var maintenance kafkasource.Switch
	orders := kafkasource.New(cluster, "billing", []string{"orders"}, kafkasource.PausedBy(&maintenance))
	maintenance.Pause()
	time.AfterFunc(200*time.Millisecond, maintenance.Resume)

	err := orders.Take(1).
		Tap(func(kafka.Record) { fmt.Println("still paused:", maintenance.Paused()) }).
		Run(context.Background(), quiet)
	fmt.Println(err)
	// Output:
	// still paused: false
	// <nil>
}

func ExampleOnRebalance() {
	cluster, stop := clusterWith("orders")
	defer stop()

	announce := kafkasource.OnRebalance(func(change kafkasource.Rebalance) {
		fmt.Println("assigned", change.Assigned, "revoked", change.Revoked)
	})

	err := kafkasource.New(cluster, "billing", []string{"orders"}, announce, kafkasource.StopAtEnd()).Run(context.Background(), quiet)
	fmt.Println(err)
	// Output:
	// assigned [orders[0]] revoked []
	// assigned [] revoked [orders[0]]
	// <nil>
}
