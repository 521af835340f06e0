package windows_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/sources/filesource"
)

const (
	partitions = 3
	kills      = 4
)

var (
	opening  = time.Date(2024, time.March, 4, 8, 0, 0, 0, time.UTC)
	allKinds = []string{"tumbling", "sliding", "session"}
)

func TestKillsInMidWindowChangeNoTotal(t *testing.T) {
	for i, kinds := range [][]string{{"tumbling"}, {"sliding"}, {"session"}, allKinds} {
		t.Run(strings.Join(kinds, "+"), func(t *testing.T) {
			t.Parallel()
			random := seeded(t, uint64(i))
			consumeWithKills(t, random, madeUpOrders(random), kinds)
		})
	}
}

func TestKillsChangeNoTotalOfAFileOfOrders(t *testing.T) {
	path := os.Getenv("EDDY_TEST_ORDERS")
	if path == "" {
		t.Skip("set EDDY_TEST_ORDERS to a file of orders, as JSON lines in order of time")
	}
	orders, err := filesource.New(path).TryMap(filesource.DecodeJSON[order]).Collect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	hourly := map[int64]int64{}
	for r := range consumeWithKills(t, seeded(t, 0), orders, allKinds) {
		if r.Kind == "tumbling" {
			hourly[r.Start] += r.Pence
		}
	}
	for _, start := range slices.Sorted(maps.Keys(hourly)) {
		t.Logf("%v: %d pence", time.Unix(start, 0).UTC(), hourly[start])
	}
}

// seeded returns a source of randomness that EDDY_TEST_SEED varies.
func seeded(t *testing.T, stream uint64) *rand.Rand {
	t.Helper()
	var seed uint64
	if text := os.Getenv("EDDY_TEST_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("EDDY_TEST_SEED: %v", err)
		}
	}
	return rand.New(rand.NewPCG(seed, stream))
}

// madeUpOrders spans ten hours. They are out of order within the lateness, but
// for a few that are a day late.
func madeUpOrders(random *rand.Rand) (orders []order) {
	for i := range 1200 {
		o := order{
			Invoice: strconv.Itoa(i), Customer: "c" + strconv.Itoa(random.IntN(4)), Quantity: 1 + random.Int64N(1000), UnitPrice: 0.01,
			Time: opening.Add(time.Duration(30*i-random.IntN(int(lateness.Seconds()))) * time.Second),
		}
		if i%100 == 99 {
			o.Time = o.Time.Add(-24 * time.Hour)
		}
		orders = append(orders, o)
	}
	return orders
}

// consumeWithKills checks what the consumer wrote, and returns its distinct results.
func consumeWithKills(t *testing.T, random *rand.Rand, orders []order, kinds []string) map[result]bool {
	t.Helper()
	broker := kafkatest.New(t)
	j := newJob(broker, partitions, kinds...)
	var written []kafka.Record
	produceUpTo := func(end int) {
		var records []kafka.Record
		for _, o := range orders[len(written):end] {
			records = append(records, o.record())
		}
		written = append(written, broker.Produce(j.Input, records...)...)
	}
	committed := func() (sum int64) {
		for partition := range int32(partitions) {
			sum += max(0, broker.Committed(j.Group, j.Input, partition).Offset)
		}
		return sum
	}

	// Each consumer commits part of the way, and dies with more under way.
	share := len(orders) / kills
	for round := range kills {
		before := committed()
		produceUpTo(round*share + share*2/3 + random.IntN(share/10))
		kill := j.start(t)
		testkit.Eventually(t, "the consumer commits", func() bool { return committed() != before })
		produceUpTo((round + 1) * share)
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		kill()
		if committed() >= int64(len(written)) {
			t.Fatal("no window held the commit back")
		}
	}
	produceUpTo(len(orders))
	kill := j.start(t)
	j.closeAll(broker, slices.MaxFunc(orders, func(a, b order) int { return a.Time.Compare(b.Time) }).Time)
	kill()

	want, late := expect(t, written, kinds)
	results := j.results(t, broker)
	got, dead := map[result]bool{}, map[string]bool{}
	for _, r := range results {
		got[r] = true
	}
	for _, record := range broker.Records(j.Input + ".DLQ") {
		dead[string(record.Value)] = true
	}
	compare(t, "window", got, want)
	compare(t, "dead letter", dead, late)
	t.Logf("%d windows, %d repeats, %d late records", len(got), len(results)-len(got), len(dead))
	return got
}

func compare[T comparable](t *testing.T, what string, got, want map[T]bool) {
	t.Helper()
	for v := range got {
		if !want[v] {
			t.Errorf("wrong %s: %+v", what, v)
		}
	}
	for v := range want {
		if !got[v] {
			t.Errorf("missing %s: %+v", what, v)
		}
	}
}

// expect works the windows out from the whole log at once.
func expect(t *testing.T, written []kafka.Record, kinds []string) (results map[result]bool, late map[string]bool) {
	t.Helper()
	results, late = map[result]bool{}, map[string]bool{}
	groups := map[result][]order{}
	var latest time.Time
	for _, record := range written {
		o, err := kafka.DecodeJSON[order](record)
		switch {
		case err != nil:
			t.Fatal(err)
		case !o.billable():
		case o.Time.Before(latest.Add(-12 * time.Hour)):
			late[string(record.Value)] = true
		default:
			latest = o.Time
			group := result{Partition: fmt.Sprintf("%s[%d]", record.Topic, record.Partition), Customer: o.Customer}
			groups[group] = append(groups[group], o)
		}
	}
	for r, orders := range groups {
		slices.SortFunc(orders, func(a, b order) int { return a.Time.Compare(b.Time) })
		for _, r.Kind = range kinds {
			for _, span := range spans(r.Kind, orders) {
				r.Start, r.End, r.Count, r.Pence = span[0].Unix(), span[1].Unix(), 0, 0
				for _, o := range orders {
					if !o.Time.Before(span[0]) && o.Time.Before(span[1]) {
						r.Count++
						r.Pence += o.pence()
					}
				}
				results[r] = true
			}
		}
	}
	return results, late
}

// spans returns the start and end of each window that has one of the sorted orders.
func spans(kind string, orders []order) (spans [][2]time.Time) {
	for _, o := range orders {
		if kind != "session" {
			step := map[string]time.Duration{"tumbling": size, "sliding": slide}[kind]
			for start := o.Time.Truncate(step); start.Add(size).After(o.Time); start = start.Add(-step) {
				if span := [2]time.Time{start, start.Add(size)}; !slices.Contains(spans, span) {
					spans = append(spans, span)
				}
			}
		} else if last := len(spans) - 1; last >= 0 && o.Time.Before(spans[last][1]) {
			spans[last][1] = o.Time.Add(gap)
		} else {
			spans = append(spans, [2]time.Time{o.Time, o.Time.Add(gap)})
		}
	}
	return spans
}
