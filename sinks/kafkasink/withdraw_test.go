package kafkasink_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/sinks/kafkasink"
)

// A readFunc is a source that makes its own partitions.
type readFunc func(context.Context, *flow.Emitter[kafka.Record])

func (read readFunc) Open(_ context.Context, out *flow.Emitter[kafka.Record]) (flow.Reader, error) {
	return flow.Reader{Read: func(ctx context.Context) error { read(ctx, out); return nil }}, nil
}

func TestTheWritesOfAPartitionLostInAnOutageAreWithdrawn(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t, kafkatest.Restartable())
	topic := b.Topic("out", 1)
	opened, down := make(chan struct{}), make(chan struct{})
	var lost *flow.Partition
	var offered, abandoned atomic.Int32
	source := readFunc(func(_ context.Context, out *flow.Emitter[kafka.Record]) {
		lost = out.Partition(flow.Ledger{Settle: func(_ int64, outcome flow.Outcome) {
			if !outcome.Settled {
				abandoned.Add(1)
			}
		}})
		kept := out.Partition(flow.Ledger{})
		close(opened)
		<-down
		for i, record := range numbered(6, 0) {
			out.Send([]*flow.Partition{lost, kept}[i%2], flow.Message[kafka.Record]{Value: record, Key: 1, Position: int64(i)})
		}
	})
	count := kafkasink.Key(func(r kafka.Record) []byte { offered.Add(1); return r.Key })
	var failed collector
	r := start(t, flow.From[kafka.Record](source).To(kafkasink.New(b.Cluster(), topic, count)).OnErrorResume(&failed))

	<-opened
	b.Stop()
	close(down)
	testkit.Eventually(t, "the sink has the writes", func() bool { return offered.Load() == 6 })
	lost.Close()
	testkit.Eventually(t, "the lost partition's writes are withdrawn", func() bool { return abandoned.Load() == 3 })
	b.Restart()

	if err := r.wait(); err != nil || len(failed.failures) > 0 {
		t.Fatalf("the run ended with %v, and failures %v", err, failed.failures)
	}
	wantEqual(t, "written", labels(b.Records(topic)), []string{"1", "3", "5"})
}
