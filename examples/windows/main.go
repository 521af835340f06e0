// Windows totals order lines by the hour in which they were placed. With no
// -input it reads a few lines of its own: one is out of order, one too late, one
// from the far future and one has no customer.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"strings"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/sources/filesource"
)

//go:embed orders.jsonl
var sample string

// Order is one line of an invoice. A negative quantity is a cancellation.
type Order struct {
	Quantity  *int64    `json:"quantity"`
	UnitPrice *float64  `json:"unit_price"` // in pounds
	Customer  string    `json:"customer"`
	Time      time.Time `json:"time"`
}

func complete(o Order) (Order, error) {
	if o.Quantity == nil || o.UnitPrice == nil {
		return o, errors.New(`the line needs a "quantity" and a "unit_price"`)
	}
	return o, nil
}

func billable(o Order) bool { return o.Customer != "" }

func placedAt(o Order) time.Time { return o.Time }

func addPence(total int64, o Order) int64 {
	return total + int64(math.Round(float64(*o.Quantity)**o.UnitPrice*100))
}

// report prints each hour's total. A line that is late or from the future is
// logged, and one that cannot be read stops the run.
func report(ctx context.Context, lines flow.Stream[filesource.Line], to io.Writer) error {
	hourly := operators.Tumbling(operators.NoKey, time.Hour, addPence).
		EventTime(placedAt).
		Lateness(5 * time.Minute)

	show := func(_ context.Context, w operators.Window[struct{}, int64]) error {
		_, err := fmt.Fprintf(to, "%s %5d lines %9d pence\n", w.Start.Format("2006-01-02 15:04"), w.Count, w.Value)
		return err
	}
	return lines.TryMap(filesource.DecodeJSON[Order]).TryMap(complete).
		Filter(billable).
		Via(hourly).Named("hourly").
		OnErrorResume(flow.Skip(), flow.When(func(f flow.Failure) bool { return f.Step == "hourly" })).
		Do(show).
		Run(ctx)
}

func main() {
	input := flag.String("input", "", "a `file` of JSON lines with quantity, unit_price, customer and time")
	pause := flag.Duration("pause", 0, "read one line each `interval`; the totals do not change")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; name a file with -input", flag.Arg(0))
	}

	lines := filesource.FromReader("orders.jsonl", strings.NewReader(sample))
	if *input != "" {
		lines = filesource.New(*input)
	}
	if *pause > 0 {
		lines = lines.Via(operators.Throttle[filesource.Line](1, *pause))
	}
	if err := report(context.Background(), lines, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
