package allocations

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver/franz"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/testkit/testrun"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
	"github.com/eddy/eddy/state"
)

const (
	records = 3000
	// inFlight keeps the records that a run must make room for few beside those that it reads.
	inFlight = 300
)

type order struct {
	ID   int    `json:"id"`
	Note string `json:"note"`
}

func TestAllocationsForEachRecord(t *testing.T) {
	b := kafkatest.New(t)
	in, out := b.Topic("in", 2), b.Topic("out", 2)
	var input []kafka.Record
	for i := range records {
		input = append(input, kafka.Record{Key: []byte(strconv.Itoa(1e15 + i)), Value: []byte(`{"id":1,"note":"` + strings.Repeat("x", 80) + `"}`)})
	}
	b.Produce(in, input...)
	source := func(opts ...kafkasource.Option) flow.Stream[kafka.Record] {
		opts = append([]kafkasource.Option{kafkasource.StopAtEnd(), kafkasource.Credit(inFlight, 1<<20)}, opts...)
		return kafkasource.New(b.QuickGroupCluster(), b.Name("group"), []string{in}, opts...)
	}
	nothing := func(context.Context, kafka.Record) error { return nil }
	keyOf, itself := func(r kafka.Record) string { return string(r.Key) }, func(key string) string { return key }
	keep := func(_ context.Context, cell *state.Cell[string, order], key string) ([]int, error) {
		cell.Set(order{Note: key})
		return nil, nil
	}
	counts := operators.Tumbling(func(o order) string { return o.Note }, time.Hour, func(n int, _ order) int { return n + 1 }).
		EventTime(func(order) time.Time { return time.Unix(1<<30, 0) })
	sink, jsonSink := kafkasink.New(b.Cluster(), out), kafkasink.JSON[order](b.Cluster(), out)
	exactlyOnce := kafkasource.ExactlyOnce(b.Name("id"))

	for name, tc := range map[string]struct {
		pipeline testrun.Runner
		want     int64
	}{
		// Its scope, its origin and the origin's bytes.
		"source": {source(), 3},
		"stage":  {source().Do(nothing, flow.Workers(8)).RetryWithBackoff(retry.Fixed(time.Second)), 3},
		// The job with its delivery, and the confirm function.
		"sink": {source().To(sink), 5},
		// The order as it is decoded and as it is encoded, its note, and the encoded bytes.
		"JSON": {source().TryMap(kafka.DecodeJSON[order]).To(jsonSink), 9},
		// The staged bytes, the output, and its record's slot.
		"exactly-once": {source(exactlyOnce).To(sink), 8},
		// The encoded bytes are staged as they are.
		"JSON exactly-once": {source(exactlyOnce).TryMap(kafka.DecodeJSON[order]).To(jsonSink), 11},
		// Beside the source's three: the cell, the state as it is encoded and its bytes, the changelog's key
		// and value, the slot, turn and output, and the cache's key and value.
		"state": {source().Map(keyOf).ProcessState(state.New[string, order]("orders", state.Partitioned()), itself, keep), 13},
		// It is read, decoded, encoded and staged twice: on its way to the shuffle, and to the changelog.
		"window": {source(kafkasource.Credit(2*inFlight, 1<<20)).TryMap(kafka.DecodeJSON[order]).Via(counts), 26},
	} {
		roundUp := int64(records / 2)
		if name == "window" {
			// The race detector has a sync.Pool drop a quarter of what it is given. Here one is used
			// twice for each record, and another must first be filled for twice the credit.
			roundUp = records / 5
		}
		got := allocationsForEach(roundUp, func() {
			if err := tc.pipeline.Run(t.Context(), testrun.Quiet); err != nil {
				t.Fatal(err)
			}
		})
		if d, _ := open.Driver(b.Cluster()); d == (franz.Driver{}) {
			tc.want++ // the steps' copy of the bytes, which confluent-kafka-go makes in the client
		}
		if got != tc.want {
			t.Errorf("%s: %d allocations for each record, want %d", name, got, tc.want)
		}
	}
}

// allocationsForEach counts eddy's own allocations, and not those of the client or the
// broker. Each site's share is rounded, which leaves out what a run or a commit costs.
func allocationsForEach(roundUp int64, work func()) (n int64) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	before := allocationsBySite()
	work()
	for site, count := range allocationsBySite() {
		n += (count - before[site] + roundUp) / records
	}
	return n
}

func allocationsBySite() map[uintptr]int64 {
	runtime.GC() // which brings the profile up to date
	var sites []runtime.MemProfileRecord
	for size, ok := runtime.MemProfile(nil, true); !ok; {
		sites = make([]runtime.MemProfileRecord, size+100)
		size, ok = runtime.MemProfile(sites, true)
		sites = sites[:min(size, len(sites))]
	}
	counts := map[uintptr]int64{}
	for _, site := range sites {
		if at, ours := callerOf(site.Stack()); ours {
			counts[at] += site.AllocObjects
		}
	}
	return counts
}

// callerOf returns the first caller outside the standard library, and whether that is the product.
func callerOf(stack []uintptr) (at uintptr, ours bool) {
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if host, _, found := strings.Cut(frame.Function, "/"); found && strings.Contains(host, ".") {
			inside, ours := strings.CutPrefix(frame.Function, "github.com/eddy/eddy/")
			// Each transaction has notes, and librdkafka logs it. Those are short here.
			ofCommit := strings.HasPrefix(inside, "internal/redact.") || strings.Contains(inside, ".startLog") || strings.HasPrefix(inside, "internal/wire/offsets.Notes.")
			return frame.PC, ours && !ofCommit && !strings.HasPrefix(inside, "test/")
		}
	}
	return 0, false
}
