package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
)

// An Order is numbered from 1.
type Order struct {
	ID int `json:"id"`
}

const stuckOrder = 42

func reserve(_ context.Context, o Order) error {
	if o.ID == stuckOrder {
		return errors.New("the warehouse has no article 7731")
	}
	return nil
}

func charge(ctx context.Context, o Order) error {
	time.Sleep(rand.N(20 * time.Millisecond))
	switch {
	case o.ID%150 == 0:
		return retry.Permanent(errors.New("card declined"))
	case o.ID%70 == 0 && flow.Attempt(ctx) == 1:
		return errors.New("the bank is busy")
	}
	return nil
}

// openShop starts a broker, on which 50 customers place 100 orders a second.
func openShop(ctx context.Context) (_ kafka.Cluster, closeShop func(), err error) {
	broker, err := kafkatest.Start()
	if err != nil {
		return kafka.Cluster{}, nil, err
	}
	cluster := broker.Cluster()
	if err := createTopics(ctx, cluster, "orders", "orders.DLQ", "invoices"); err != nil {
		return kafka.Cluster{}, nil, errors.Join(err, broker.Close())
	}

	ctx, cancel := context.WithCancel(ctx)
	closed, id := make(chan struct{}), 0
	orders := flow.Tick(10 * time.Millisecond).Map(func(time.Time) kafka.Record {
		id++
		r := kafka.Record{Key: fmt.Appendf(nil, "customer-%d", id%50), Value: fmt.Appendf(nil, `{"id":%d}`, id)}
		if id%250 == 10 {
			r.Value = []byte("\x00\xffnot JSON")
		}
		return r
	})
	go func() {
		defer close(closed)
		if err := orders.To(kafkasink.New(cluster, "orders")).Run(ctx); ctx.Err() == nil {
			slog.Error("the shop takes no more orders", "error", err)
		}
	}()
	return cluster, func() { cancel(); <-closed; broker.Close() }, nil
}

func createTopics(ctx context.Context, cluster kafka.Cluster, topics ...string) error {
	client, err := kafkatest.Dial(cluster)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, topic := range topics {
		if err := client.CreateTopic(ctx, topic, 3); err != nil {
			return err
		}
	}
	return nil
}
