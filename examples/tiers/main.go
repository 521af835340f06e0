// Tiers recovers from failures in three tiers: quick retries in place, delayed
// retries through topics, and at last the dead-letter topic. It runs on an embedded
// broker, and prints the way that each parcel took.
//
//	go run ./examples/tiers
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

// A Parcel says how often its booking is to fail.
type Parcel struct {
	Name     string `json:"name"`
	Failures int    `json:"failures"`
}

var parcels = []string{
	`{"name":"hopeless","failures":1000}`,
	`{"name":"outage","failures":7}`,
	`{"name":"blip","failures":2}`,
	`{"name":"healthy"}`,
	`malformed`,
}

// In production the delays would be more like 5 s, 30 s and 5 min.
func shipping(cluster kafka.Cluster, book func(context.Context, Parcel) error) flow.Stream[Parcel] {
	return kafkasource.New(cluster, "shipping", []string{"parcels"},
		kafkasource.RetryTopics(500*time.Millisecond, time.Second, 2*time.Second),
		kafkasource.CreateTopics()).
		TryMap(kafka.DecodeJSON[Parcel]).
		Do(book, flow.Workers(8)).
		RetryWithBackoff(retry.Fixed(50 * time.Millisecond).Retries(2)). // tier 1: in place
		To(kafkasink.JSON[Parcel](cluster, "booked", kafkasink.CreateTopics())).
		OnErrorResume(kafkasink.RetryLater(cluster)).                          // tier 2: retry topics
		OnErrorResume(kafkasink.DeadLetter(cluster, kafkasink.CreateTopics())) // tier 3: parcels.DLQ
}

// A courier books parcels, and prints each call.
type courier struct {
	began time.Time
	mu    sync.Mutex
	out   io.Writer
}

func (c *courier) book(ctx context.Context, p Parcel) (err error) {
	r, _ := kafka.Origin(ctx)
	call, outcome := r.EarlierAttempts+flow.Attempt(ctx), "booked"
	if call <= p.Failures {
		err, outcome = errors.New("the courier is down"), "failed"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprintf(c.out, "%5.2fs  %-8s  delivery %d, call %2d: %s\n", time.Since(c.began).Seconds(), p.Name, r.Delivery, call, outcome)
	return err
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	broker, err := kafkatest.Start()
	if err != nil {
		return err
	}
	defer broker.Close()
	cluster, quiet := broker.Cluster(), flow.Logger(slog.New(slog.DiscardHandler))

	err = flow.Of(parcels...).
		Map(func(parcel string) kafka.Record { return kafka.Record{Value: []byte(parcel)} }).
		To(kafkasink.New(cluster, "parcels", kafkasink.CreateTopics())).
		Run(ctx, quiet)
	if err != nil {
		return err
	}

	// A consumer runs for ever. This one stops once each parcel is booked or dead.
	running, stop := context.WithCancel(ctx)
	defer stop()
	var finished atomic.Int64
	finish := func() {
		if finished.Add(1) == int64(len(parcels)) {
			stop()
		}
	}
	deaths := flow.Hooks{Handled: func(_ flow.Failure, handler string, err error) {
		if handler == "dead-letter" && err == nil {
			finish()
		}
	}}
	c := &courier{began: time.Now(), out: out}
	err = shipping(cluster, c.book).Named("dead-letter").Tap(func(Parcel) { finish() }).Run(running, quiet, flow.Observe(deaths))
	if !errors.Is(err, context.Canceled) {
		return err
	}
	return report(ctx, cluster, out)
}

func report(ctx context.Context, cluster kafka.Cluster, out io.Writer) error {
	reader, err := kafkatest.Dial(cluster)
	if err != nil {
		return err
	}
	defer reader.Close()
	for _, topic := range []string{"parcels.shipping.retry-0", "parcels.shipping.retry-1", "parcels.shipping.retry-2", "booked", "parcels.DLQ"} {
		records, err := reader.Records(ctx, topic)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "\n%s holds %d:\n", topic, len(records))
		for _, r := range records {
			fmt.Fprintf(out, "  %s", r.Value)
			if letter := deadletter.Parse(r); letter.Attempts > 0 {
				fmt.Fprintf(out, " after attempt %d: %s", letter.Attempts, letter.Message)
			}
			fmt.Fprintln(out)
		}
	}
	return nil
}
