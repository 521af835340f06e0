package kafkasink_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

type Order struct {
	ID string `json:"id"`
}

func charge(context.Context, Order) error { return errors.New("card declined") }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// embedded starts a broker whose topic "orders" holds values. The function that it
// returns prints topics, with the named header, and closes the broker.
func embedded(values ...string) (cluster kafka.Cluster, show func(header string, topics ...string)) {
	ctx := context.Background()
	server, err := kafkatest.Start()
	check(err)
	client, err := kafkatest.Dial(server.Cluster())
	check(err)
	check(client.CreateTopic(ctx, "orders", 1))
	for _, value := range values {
		_, err = client.Produce(ctx, "orders", []kafka.Record{{Value: []byte(value)}})
		check(err)
	}
	return server.Cluster(), func(header string, topics ...string) {
		for _, topic := range topics {
			records, err := client.Records(ctx, topic)
			check(err)
			for _, r := range records {
				value, _ := r.Header(header)
				fmt.Println(strings.Join(strings.Fields(fmt.Sprintf("%v %s %s %s", r, r.Key, r.Value, value)), " "))
			}
		}
		client.Close()
		check(server.Close())
	}
}

func ExampleNew() {
	cluster, show := embedded("one", "two")

	check(kafkasource.New(cluster, "archiving", []string{"orders"}, kafkasource.StopAtEnd()).
		To(kafkasink.New(cluster, "archive", kafkasink.CreateTopics())).
		Run(context.Background(), quiet))

	show("", "archive")
	// Output:
	// archive[0]@0 one
	// archive[0]@1 two
}

func ExampleJSON() {
	cluster, show := embedded()

	sink := kafkasink.JSON[Order](cluster, "orders",
		kafkasink.Key(func(o Order) []byte { return []byte(o.ID) }),
		kafkasink.Headers(func(context.Context, Order) []kafka.Header {
			return []kafka.Header{{Key: "content-type", Value: []byte("application/json")}}
		}))
	check(flow.Of(Order{ID: "a1"}).To(sink).Run(context.Background(), quiet))

	show("content-type", "orders")
	// Output: orders[0]@0 a1 {"id":"a1"} application/json
}

func ExampleDeadLetter() {
	cluster, show := embedded(`{"id":"a1"}`)

	pipeline := kafkasource.New(cluster, "billing", []string{"orders"}, kafkasource.StopAtEnd()).
		TryMap(kafka.DecodeJSON[Order]).
		Do(charge).
		OnErrorResume(kafkasink.DeadLetter(cluster, kafkasink.CreateTopics()))
	check(pipeline.Run(context.Background(), quiet))

	show("kafka_dlt-exception-message", "orders.DLQ")
	// Output: orders.DLQ[0]@0 {"id":"a1"} card declined
}

// A request that fails gets both a reply and a dead letter: the failure becomes a
// reply, and is raised again once that is written.
func ExampleDeadLetter_replyOnFailure() {
	cluster, show := embedded(`{"id":"a1"}`)

	type Reply struct {
		Status string `json:"status"`
		cause  error
	}
	pipeline := kafkasource.New(cluster, "billing", []string{"orders"}, kafkasource.StopAtEnd()).
		TryMap(kafka.DecodeJSON[Order]).
		Do(charge).RetryWithBackoff(retry.Fixed(time.Millisecond).Retries(9)).
		Map(func(Order) Reply { return Reply{Status: "OK"} }).
		Fallback(func(_ context.Context, f flow.Failure) (Reply, error) {
			return Reply{"FAILED", fmt.Errorf("%d attempts: %w", f.Attempts, f.Err)}, nil
		}).
		To(kafkasink.JSON[Reply](cluster, "replies", kafkasink.CreateTopics())).
		Do(func(_ context.Context, r Reply) error { return r.cause }).
		OnErrorResume(kafkasink.DeadLetter(cluster, kafkasink.CreateTopics()))
	check(pipeline.Run(context.Background(), quiet))

	show("kafka_dlt-exception-message", "replies", "orders.DLQ")
	// Output:
	// replies[0]@0 {"status":"FAILED"}
	// orders.DLQ[0]@0 {"id":"a1"} 10 attempts: card declined
}

func ExampleDeadLetter_reading() {
	cluster, show := embedded(`garbage`)
	check(kafkasource.New(cluster, "billing", []string{"orders"}, kafkasource.StopAtEnd()).
		TryMap(kafka.DecodeJSON[Order]).Named("decode").
		OnErrorResume(kafkasink.DeadLetter(cluster, kafkasink.CreateTopics())).
		Run(context.Background(), quiet))

	alerts := kafkasource.New(cluster, "alerts", []string{"orders.DLQ"}, kafkasource.StopAtEnd()).
		Map(deadletter.Parse).
		Tap(func(l deadletter.Letter) { fmt.Printf("failed in %q on attempt %d\n", l.Step, l.Attempts) })
	check(alerts.Run(context.Background(), quiet))

	show("")
	// Output: failed in "decode" on attempt 1
}

func ExampleRoute() {
	cluster, show := embedded(`{"id":"a1"}`, `garbage`)

	byCause := kafkasink.Route(func(r kafka.Record, f flow.Failure) (string, int32) {
		if retry.As[*kafka.DecodeError](f.Err) {
			return "malformed", -1
		}
		return r.Group + ".failed", r.Partition
	}, "malformed", "billing.failed")
	check(kafkasource.New(cluster, "billing", []string{"orders"}, kafkasource.StopAtEnd()).
		TryMap(kafka.DecodeJSON[Order]).
		Do(charge).
		OnErrorResume(kafkasink.DeadLetter(cluster, byCause, kafkasink.CreateTopics())).
		Run(context.Background(), quiet))

	show("", "malformed", "billing.failed")
	// Output:
	// malformed[0]@0 garbage
	// billing.failed[0]@0 {"id":"a1"}
}

func ExampleEditHeaders() {
	cluster, show := embedded(`garbage`)

	edit := kafkasink.EditHeaders(func(_ flow.Failure, hs []kafka.Header) []kafka.Header {
		hs = slices.DeleteFunc(hs, func(h kafka.Header) bool { return strings.HasSuffix(h.Key, "-stacktrace") })
		return append(hs, kafka.Header{Key: "release", Value: []byte("2.4.1")})
	})
	check(kafkasource.New(cluster, "billing", []string{"orders"}, kafkasource.StopAtEnd()).
		TryMap(kafka.DecodeJSON[Order]).
		OnErrorResume(kafkasink.DeadLetter(cluster, edit, kafkasink.CreateTopics())).
		Run(context.Background(), quiet))

	show("release", "orders.DLQ")
	// Output: orders.DLQ[0]@0 garbage 2.4.1
}

func ExampleRetryLater() {
	cluster, show := embedded(`{"id":"a1"}`)

	pipeline := kafkasource.New(cluster, "billing", []string{"orders"},
		kafkasource.RetryTopics(5*time.Second, 30*time.Second, 5*time.Minute),
		kafkasource.CreateTopics()).
		TryMap(kafka.DecodeJSON[Order]).
		Do(charge).
		RetryWithBackoff(retry.Fixed(100 * time.Millisecond).Retries(2)).
		OnErrorResume(kafkasink.RetryLater(cluster)).
		OnErrorResume(kafkasink.DeadLetter(cluster, kafkasink.CreateTopics()))

	ctx, stop := context.WithCancel(context.Background())
	firstHop := flow.Hooks{Handled: func(flow.Failure, string, error) { stop() }}
	fmt.Println(pipeline.Run(ctx, quiet, flow.Observe(firstHop)))

	show("eddy-attempts", "orders.billing.retry-0")
	// Output:
	// context canceled
	// orders.billing.retry-0[0]@0 {"id":"a1"} 3
}
