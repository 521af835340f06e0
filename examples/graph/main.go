// Graph splits a stream, merges the branches, and fans out to a second end, all
// in one run. An order is done when every branch that it took is.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/eddy/eddy/flow"
)

type order struct{ ID, Country string }

func byVan(o order) string { return o.ID + " by van" }

func byAir(_ context.Context, o order) (string, error) {
	if o.Country == "AQ" {
		return "", errors.New("no carrier")
	}
	return o.ID + " by air", nil
}

func printAs[T any](label string) flow.Sink[T] {
	return flow.SinkFunc(func(_ context.Context, v T) error {
		_, err := fmt.Println(label, v)
		return err
	})
}

func setAside(_ context.Context, f flow.Failure) error {
	_, err := fmt.Printf("set aside %v in step %q: %v\n", f.Origin, f.Step, f.Err)
	return err
}

func main() {
	orders := flow.Of(order{"A1", "GB"}, order{"A2", "FR"}, order{"A3", "AQ"})

	home, abroad := orders.Split(func(o order) bool { return o.Country == "GB" })
	shipped := flow.Merge(
		home.Map(byVan),
		abroad.Process(byAir, flow.Workers(4)).Named("book flight"),
	).To(printAs[string]("shipped"))

	// A second use of a stream is a fan-out: the source is still read once.
	audited := orders.To(printAs[order]("audited"))

	err := flow.Together(shipped, audited).
		OnErrorResume(flow.SinkFunc(setAside)).
		Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
}
