package operators_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
)

type Sale struct {
	Shop  string
	Pence int
	At    time.Time
}

func shop(s Sale) string             { return s.Shop }
func soldAt(s Sale) time.Time        { return s.At }
func addPence(total int, s Sale) int { return total + s.Pence }

func morning(hour, minute int) time.Time {
	return time.Date(2024, time.March, 4, hour, minute, 0, 0, time.UTC)
}

var sales = flow.Of(
	Sale{"Leeds", 250, morning(8, 10)},
	Sale{"York", 100, morning(8, 50)},
	Sale{"Leeds", 400, morning(9, 2)},
	Sale{"Leeds", 50, morning(8, 59)},
)

func printWindow(w operators.Window[string, int]) {
	fmt.Println(w.Start.Format("15:04"), w.End.Format("15:04"), w.Key, w.Value)
}

func printTotal(total operators.Keyed[string, int]) { fmt.Println(total.Key, total.Value) }

func ExampleTumbling() {
	hourly := operators.Tumbling(shop, time.Hour, addPence).
		EventTime(soldAt).
		Lateness(5 * time.Minute)

	err := sales.Via(hourly).Named("hourly").Tap(printWindow).Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 08:00 09:00 Leeds 300
	// 08:00 09:00 York 100
	// 09:00 10:00 Leeds 400
}

func ExampleSliding() {
	lastHour := operators.Sliding(shop, time.Hour, 30*time.Minute, addPence).EventTime(soldAt).Lateness(5 * time.Minute)

	if err := sales.Via(lastHour).Tap(printWindow).Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 07:30 08:30 Leeds 250
	// 08:00 09:00 Leeds 300
	// 08:00 09:00 York 100
	// 08:30 09:30 York 100
	// 08:30 09:30 Leeds 450
	// 09:00 10:00 Leeds 400
}

func ExampleSession() {
	merge := func(earlier, later int) int { return earlier + later }
	rushes := operators.Session(shop, 15*time.Minute, addPence, merge).EventTime(soldAt).Lateness(5 * time.Minute)

	if err := sales.Via(rushes).Tap(printWindow).Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 08:10 08:25 Leeds 250
	// 08:50 09:05 York 100
	// 08:59 09:17 Leeds 450
}

func ExampleScan() {
	running := operators.Scan(shop, addPence, operators.ForgetAfter(24*time.Hour))

	if err := sales.Via(running).Tap(printTotal).Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Leeds 250
	// York 100
	// Leeds 650
	// Leeds 700
}

func ExampleFold() {
	perShop := operators.Fold(shop, addPence)
	overall := operators.Fold(operators.NoKey, addPence)

	totals, err := sales.Via(perShop).Collect(context.Background())
	fmt.Println(totals[0].Key, totals[0].Value, err)
	all, err := sales.Via(overall).Collect(context.Background())
	fmt.Println(all[0].Value, err)
	// Output:
	// Leeds 700 <nil>
	// 800 <nil>
}

func ExampleDebounce() {
	fmt.Println(flow.Of("e", "ed", "edd", "eddy").
		Via(operators.Debounce(operators.NoKey[string], time.Minute)).
		Collect(context.Background()))
	// Output: [eddy] <nil>
}
