package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"unicode/utf8"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
)

type Order struct {
	Item string `json:"item"`
}

var printFailure = flow.SinkFunc(func(_ context.Context, f flow.Failure) error {
	fmt.Println(f.Err)
	return nil
})

func ExampleDecodeJSON() {
	records := flow.Of(kafka.Record{Value: []byte(`{"item":"tea"}`)}, kafka.Record{})

	orders := records.TryMap(kafka.DecodeJSON[Order])

	fmt.Println(orders.OnErrorResume(printFailure).Collect(context.Background()))
	// Output:
	// decode value: it is null; decode into a pointer to accept that, or filter such records out first
	// [{tea}] <nil>
}

func ExampleDecodeJSONKey() {
	records := flow.Of(kafka.Record{Key: []byte("7"), Value: []byte(`{"item":"tea"}`)}, kafka.Record{Key: []byte("7")})

	type Change struct {
		ID    int
		Order *Order // nil for a tombstone
	}
	changes := records.TryMap(func(r kafka.Record) (c Change, err error) {
		if c.ID, err = kafka.DecodeJSONKey[int](r); err != nil {
			return c, err
		}
		c.Order, err = kafka.DecodeJSON[*Order](r)
		return c, err
	})

	if err := changes.Tap(func(c Change) { fmt.Println(c.ID, c.Order) }).Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 7 &{tea}
	// 7 <nil>
}

func ExampleDecodeError() {
	records := flow.Of(kafka.Record{Value: []byte("tea")}, kafka.Record{Value: []byte{0xff}})

	texts := records.TryMap(func(r kafka.Record) (string, error) {
		if !utf8.Valid(r.Value) {
			return "", retry.Permanent(&kafka.DecodeError{Err: errors.New("it is not UTF-8")})
		}
		return string(r.Value), nil
	})

	fmt.Println(texts.OnErrorResume(printFailure).Collect(context.Background()))
	// Output:
	// decode value: it is not UTF-8
	// [tea] <nil>
}
