// Exactlyonce turns each transfer into a debit and a credit, so that a reader sees
// both or neither, once. One transfer is refused after its debit was written, and
// the consumer is replaced in mid-stream. It runs on an embedded broker.
//
//	go run ./examples/exactlyonce
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

// A Transfer moves money between two accounts.
type Transfer struct {
	ID    int `json:"id"`
	Pence int `json:"pence"`
}

func ledger(cluster kafka.Cluster, instance string, screen func(context.Context, Transfer) error) flow.Stream[Transfer] {
	return kafkasource.New(cluster, "ledger", []string{"transfers"},
		kafkasource.ExactlyOnce("ledger-"+instance), // the only change to the pipeline
		kafkasource.StopAtEnd()).
		TryMap(kafka.DecodeJSON[Transfer]).
		To(kafkasink.JSON[Transfer](cluster, "debits")).
		Do(screen, flow.Workers(16)).
		RetryWithBackoff(retry.Fixed(100 * time.Millisecond)).
		To(kafkasink.JSON[Transfer](cluster, "credits")).
		OnErrorResume(kafkasink.DeadLetter(cluster))
}

func screen(ctx context.Context, t Transfer) error {
	switch {
	case t.ID == 13:
		return retry.Permanent(errors.New("the account is frozen"))
	case t.ID%10 == 0 && flow.Attempt(ctx) == 1:
		return errors.New("the screening service is busy")
	}
	return nil
}

var (
	topics = []string{"transfers", "debits", "credits", "transfers.DLQ"}
	quiet  = flow.Logger(slog.New(slog.DiscardHandler))
)

func run(ctx context.Context) error {
	broker, err := kafkatest.Start()
	if err != nil {
		return err
	}
	defer broker.Close()
	client, err := kafkatest.Dial(broker.Cluster())
	if err != nil {
		return err
	}
	defer client.Close()
	if err := load(ctx, client); err != nil {
		return err
	}

	// The first consumer stops with debits written whose credits are not.
	first, stop := context.WithCancel(ctx)
	defer stop()
	err = ledger(broker.Cluster(), "a", func(ctx context.Context, t Transfer) error {
		if t.ID == 500 {
			stop()
		}
		return screen(ctx, t)
	}).Run(first, quiet)
	if !errors.Is(err, context.Canceled) {
		return err
	}
	if err := ledger(broker.Cluster(), "b", screen).Run(ctx, quiet); err != nil {
		return err
	}

	for _, topic := range topics {
		records, err := client.Records(ctx, topic)
		if err != nil {
			return err
		}
		fmt.Printf("%-14s %4d\n", topic, len(records))
	}
	return nil
}

func load(ctx context.Context, client *kafkatest.Client) error {
	for _, topic := range topics {
		if err := client.CreateTopic(ctx, topic, 3); err != nil {
			return err
		}
	}
	transfers := make([]kafka.Record, 1000)
	for id := range transfers {
		transfers[id].Value = fmt.Appendf(nil, `{"id":%d,"pence":250}`, id)
	}
	_, err := client.Produce(ctx, "transfers", transfers)
	return err
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
