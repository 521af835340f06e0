package backlog_test

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/observe/backlog"
)

func TestPendingIsWhatWasWrittenLessWhatWasDealtWith(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	topic := b.Topic("orders.DLQ", 1)
	b.ProduceValues(topic, "a", "a", "b", "b", "b")
	gauge, err := backlog.Watch(t.Context(), b.Cluster(), topic, 200*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Equal(t, "pending", testutil.ToFloat64(gauge), 5)

	queue, err := deadletter.Open(t.Context(), b.Cluster(), topic)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := queue.Discard(t.Context(), deadletter.Filter{At: []deadletter.Position{{Offset: 0}, {Offset: 1}}}, deadletter.DiscardOptions{}); err != nil {
		t.Fatal(err)
	}
	testkit.Await(t, "a new count", func() float64 { return testutil.ToFloat64(gauge) }, func(n float64) bool { return n == 3 })

	b.DeleteTopic(topic)
	testkit.Await(t, "no stale count", func() int { return testutil.CollectAndCount(gauge) }, func(n int) bool { return n == 0 })
}

func TestMistakesShowAtOnce(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	missing := b.Name("missing")
	for interval, says := range map[time.Duration]string{0: "interval", time.Minute: missing} {
		_, err := backlog.Watch(t.Context(), b.Cluster(), missing, interval)
		if err == nil {
			t.Fatalf("no error; want one about %s", says)
		}
		testkit.Says(t, err.Error(), says)
	}
}
