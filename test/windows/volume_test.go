//go:build volume

package windows_test

import (
	"bytes"
	"encoding/json"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func init() { liveOrders, backlogOrders = 10_000, 120_000 }

func TestOneWindowTakesFiveMillionRecordsInFlatMemory(t *testing.T) {
	t.Run("from a backlog", func(t *testing.T) { takeFiveMillion(t, false) })
	// Records in flight vary the heap by more than its bound, so that is measured without any.
	t.Run("drained for each measure", func(t *testing.T) { takeFiveMillion(t, true) })
}

func takeFiveMillion(t *testing.T, drains bool) {
	const records, chunk, megabyte = 5_000_000, 50_000, 1 << 20
	broker := kafkatest.New(t)
	j := newJob(broker, 1, "tumbling")
	j.Measure = records / 10

	start := sync.OnceValue(func() *consumer { return j.start(t) })
	var pence int64
	batch := make([]kafka.Record, 0, chunk)
	flush := func() {
		broker.Produce(j.Input, batch...)
		batch = batch[:0]
	}
	for i := range records {
		measured := drains && (i+1)%j.Measure == 0
		if measured {
			flush()
			start()
			broker.WaitCommit(j.Group, j.Input, 0, int64(i))
			broker.WaitCaughtUp(j.Group, stores.ShuffleTopic(j.Group, "tumbling"))
		}
		o := order{Invoice: strconv.Itoa(i), Customer: "c", Quantity: int64(i % 7), UnitPrice: 0.01, Time: opening.Add(time.Duration(i) * (size / records))}
		pence += o.pence()
		if batch = append(batch, o.record("invoice")); measured || len(batch) == chunk {
			flush()
		}
		if measured {
			broker.WaitCommit(j.Group, j.Input, 0, int64(i+1))
		}
	}
	j.closeAll(broker, opening)

	c := start()
	if _, err := broker.Client().WaitRecords(t.Context(), j.Output, 1); err != nil {
		t.Fatal(err)
	}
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
		if first := measures[0]; drains && m.Heap > first.Heap+8*megabyte || m.Resident > first.Resident+64*megabyte {
			t.Errorf("memory grew from %+v to %+v", first, m)
		}
	}
}
