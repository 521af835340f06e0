package main

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

// An Order is one line of an order. Its record's key is its invoice number.
type Order struct {
	ID        string      `json:"id"`
	Invoice   string      `json:"invoice"`
	Customer  string      `json:"customer"`
	Quantity  json.Number `json:"quantity"`   // negative for a cancellation
	UnitPrice json.Number `json:"unit_price"` // in pounds
}

// An Invoice is what was billed for one order line.
type Invoice struct {
	Order    string `json:"order"`
	Customer string `json:"customer"`
	Pence    int64  `json:"pence"`
	Attempts int    `json:"attempts"`
}

// billing bills each order, in turn within an invoice. An order that fails is
// retried and at last dead-lettered, and holds up only its own invoice meanwhile.
func (s *shop) billing(opts ...kafkasource.Option) flow.Stream[Invoice] {
	return kafkasource.New(s.cluster, s.group, []string{s.orders}, opts...).
		TryMap(kafka.DecodeJSON[Order]).Named("decode"). // bad JSON is never retried
		Process(s.charge, flow.Workers(64)).
		RetryWithBackoff(retry.Exponential(50 * time.Millisecond).Cap(time.Second).Retries(4)).Named("charge").
		To(kafkasink.JSON[Invoice](s.cluster, s.invoices, kafkasink.CreateTopics())).
		OnErrorResume(kafkasink.DeadLetter(s.cluster, kafkasink.CreateTopics()))
}

func (s *shop) charge(ctx context.Context, o Order) (Invoice, error) {
	pence, err := o.price()
	if err != nil {
		return Invoice{}, retry.Permanent(err) // waiting will not mend the order
	}
	if err := s.payments.pay(ctx, o.ID); err != nil {
		return Invoice{}, err
	}
	return Invoice{Order: o.ID, Customer: o.Customer, Pence: pence, Attempts: flow.Attempt(ctx)}, nil
}

func (o Order) price() (int64, error) {
	quantity, quantityErr := o.Quantity.Float64()
	pounds, poundsErr := o.UnitPrice.Float64()
	switch {
	case o.ID == "" || quantityErr != nil || poundsErr != nil:
		return 0, errors.New("the order lacks its id, quantity or unit_price")
	case o.Customer == "":
		return 0, errors.New("the order has no customer")
	}
	pence := math.Round(quantity * pounds * 100)
	if math.Abs(pence) > 1e12 {
		return 0, errors.New("the order is for more than 10 billion pounds")
	}
	return int64(pence), nil
}
