//go:build volume

package windows_test

import (
	"bytes"
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func init() { liveOrders, backlogOrders = 10_000, 120_000 }

func TestOneWindowTakesFiveMillionRecordsInFlatMemory(t *testing.T) {
	const records, chunk, megabyte = 5_000_000, 50_000, 1 << 20
	broker := kafkatest.New(t)
	j := newJob(broker, 1, "tumbling")
	j.Measure = records / 10

	c := j.start(t)
	var pence int64
	batch := make([]kafka.Record, 0, chunk)
	flush := func() {
		broker.Produce(j.Input, batch...)
		batch = batch[:0]
	}
	for i := range records {
		// Each measure finds the pipeline empty, since records in flight vary the heap by more than its bound.
		measured := (i+1)%j.Measure == 0
		if measured {
			flush()
			broker.WaitCaughtUp(j.Group, j.Input)
			broker.WaitCaughtUp(j.Group, stores.ShuffleTopic(j.Group, "tumbling"))
		}
		o := order{Invoice: strconv.Itoa(i), Customer: "c", Quantity: int64(i % 7), UnitPrice: 0.01, Time: opening.Add(time.Duration(i) * (size / records))}
		pence += o.pence()
		if batch = append(batch, o.record("invoice")); measured || len(batch) == chunk {
			flush()
		}
		if measured {
			broker.WaitCaughtUp(j.Group, j.Input)
		}
	}
	j.closeAll(broker, opening)

	broker.WaitRecords(j.Output, 1)
	broker.WaitCommit(j.Group, j.Input, 0, records)
	if got := j.results(t, broker); len(got) != 1 || got[0].Count != records || got[0].Pence != pence {
		t.Errorf("got %+v, want one window of %d records and %d pence", got, records, pence)
	}

	var measures []measure
	for line := range bytes.Lines(c.kill()) {
		var m measure
		if err := json.Unmarshal(line, &m); err != nil {
			t.Fatal(err)
		}
		t.Logf("%9d records: heap %.1f MiB, resident %d MiB", m.Records, float64(m.Heap)/megabyte, m.Resident/megabyte)
		measures = append(measures, m)
	}
	if len(measures) != 10 {
		t.Fatalf("got %d measures, want 10", len(measures))
	}
	// Keeping 2 bytes for each record would break the first bound, and 16 the second.
	for _, m := range measures {
		if first := measures[0]; m.Heap > first.Heap+8*megabyte || m.Resident > first.Resident+64*megabyte {
			t.Errorf("memory grew from %+v to %+v", first, m)
		}
	}
}
