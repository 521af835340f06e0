package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/sources/kafkasource"
)

// forwardReplay replays an order for billing, and returns a topic to which billing
// has written an invoice with the order's headers, as Spring Cloud Stream does.
func (s *shell) forwardReplay() (invoices string) {
	s.fail(kafka.Record{Value: []byte("order")}, "boom")
	s.eddy(0, "dlq", "replay", s.dlq, "--all", "-y")
	invoices = s.TopicWithDLQ("invoices", 1)
	s.Produce(invoices, kafka.Record{Value: []byte("invoice"), Headers: s.Records(s.orders)[0].Headers})
	return invoices
}

func TestAReplaysMarkCountsOnlyInItsOwnTopic(t *testing.T) {
	s := newShell(t)
	invoices := s.forwardReplay()
	for topic, want := range map[string]string{s.orders: "later", invoices: "invoice"} {
		s.ProduceTo(topic, s.Records(topic)[0].Partition, kafka.Record{Value: []byte("later")})
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		var first []byte
		err := kafkasource.New(s.Cluster(), s.Name("mail-"+topic), []string{topic}).Do(func(_ context.Context, r kafka.Record) error {
			if first == nil {
				first = r.Value
			}
			stop()
			return nil
		}).Run(ctx)
		if stop(); !errors.Is(err, context.Canceled) || string(first) != want {
			t.Errorf("another group first read %q from %s, want %q (%v)", first, topic, want, err)
		}
	}
}

func TestARecordThatCopiedAReplaysHeadersIsItsOwnOrigin(t *testing.T) {
	s := newShell(t)
	invoices, group := s.forwardReplay(), s.Name("mail")
	s.eddy(0, "skip", group, invoices, "0@0", "-y")
	if o := deadletter.Parse(s.Records(invoices + ".DLQ")[0]).Origin; o.Topic != invoices || o.Group != group {
		t.Errorf("the invoice would be replayed to %s for %s", o.Topic, o.Group)
	}
}
