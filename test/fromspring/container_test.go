package fromspring

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

func TestOrderByPartitionLetsNothingPassARetryingRecord(t *testing.T) {
	r := newRig(t)
	r.Produce(r.topic, kafka.Record{Key: []byte("a")}, kafka.Record{Key: []byte("b")})
	var calls diary
	testkit.Must(t, r.backlog(kafkasource.OrderByPartition()).
		Do(func(ctx context.Context, record kafka.Record) error {
			if calls.note(string(record.Key), flow.Attempt(ctx)); record.Offset == 0 && flow.Attempt(ctx) < 3 {
				return errBusy
			}
			return nil
		}, flow.Workers(4)).
		RetryWithBackoff(retry.Fixed(50*time.Millisecond)).
		Run(t.Context(), quiet))
	calls.want(t, "a 1", "a 2", "a 3", "b 1")
}

func TestEarlierRecordsAreCommittedWhileOneRetriesAndItsPartitionAloneWaits(t *testing.T) {
	r := newRig(t)
	r.topic = r.Topic("orders", 3)
	for partition := range int32(3) {
		r.ProduceTo(r.topic, partition, kafka.Record{}, kafka.Record{})
	}
	start(t, r.source(kafkasource.CommitInterval(20*time.Millisecond)).
		Do(func(_ context.Context, record kafka.Record) error {
			if record.Partition == 1 && record.Offset == 1 {
				return errBusy
			}
			return nil
		}).
		RetryWithBackoff(retry.Fixed(time.Hour)))
	for partition, offset := range []int64{2, 1, 2} {
		testkit.Equal(t, "commit", r.WaitCommit(r.group, r.topic, int32(partition), offset).Offset, offset)
	}
}

func TestAnAsynchronousSinkAcknowledgesByHandAndInAnyOrder(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "a", "b", "c")
	acks := make(manualSink, 3)
	start(t, r.source(kafkasource.OrderByPartition(), kafkasource.CommitInterval(20*time.Millisecond)).To(acks).Stream)
	first, second, third := <-acks, <-acks, <-acks
	third(nil)
	first(nil)
	testkit.Equal(t, "commit", r.WaitCommit(r.group, r.topic, 0, 1).Offset, 1)
	second(nil)
	testkit.Equal(t, "commit", r.WaitCommit(r.group, r.topic, 0, 2).Offset, 3)
}

type manualSink chan func(error)

func (s manualSink) Open(context.Context, flow.Env) (flow.Writer[kafka.Record], error) {
	return flow.Writer[kafka.Record]{Send: func(_ context.Context, _ kafka.Record, confirm func(error)) error {
		s <- confirm
		return nil
	}}, nil
}

func TestABackOffLongerThanThePollLimitCostsNoRebalance(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "a")
	r.cluster = r.QuickGroupCluster()
	r.cluster.Properties["max.poll.interval.ms"] = "6000" // and so is the session's timeout
	var calls diary
	var assignments atomic.Int32
	testkit.Must(t, r.backlog(kafkasource.OnRebalance(func(change kafkasource.Rebalance) { assignments.Add(int32(len(change.Assigned))) })).
		Do(func(ctx context.Context, _ kafka.Record) error {
			if calls.note(flow.Attempt(ctx)); len(calls.read()) == 1 {
				return errBusy
			}
			return nil
		}).
		RetryWithBackoff(retry.Fixed(7*time.Second)).
		Run(t.Context(), quiet))
	calls.want(t, "1", "2")
	testkit.Equal(t, "assignments", assignments.Load(), 1)
}

func TestCreditBoundsWhatIsReadAndNotSettled(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, slices.Repeat([]string{"v"}, 300)...)
	var sizes []int
	testkit.Must(t, r.backlog(kafkasource.Credit(100, 1<<20)).
		Batch(500, time.Minute).
		Do(func(_ context.Context, batch []kafka.Record) error { sizes = append(sizes, len(batch)); return nil }).
		Run(t.Context(), quiet))
	if slices.Max(sizes) > 100 || r.committed() != 300 {
		t.Errorf("batches of %v and a commit of %d, want at most 100 each and 300", sizes, r.committed())
	}
}

func TestABrokerOutageBelongsToNoRecordAndConsumptionGoesOn(t *testing.T) {
	r := newRig(t, kafkatest.Restartable())
	out, warnings := r.Topic("out", 1), make(alarm, 1)
	start(t, r.source().To(kafkasink.New(r.cluster, out)).OnErrorResume(kafkasink.DeadLetter(r.cluster)),
		flow.Logger(slog.New(slog.NewTextHandler(warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))))
	r.ProduceValues(r.topic, "before")
	r.WaitCaughtUp(r.group, r.topic)

	r.Stop()
	select {
	case <-warnings:
	case <-time.After(time.Minute):
		t.Error("the outage was not logged")
	}
	r.Restart()

	r.ProduceValues(r.topic, "after")
	r.WaitCaughtUp(r.group, r.topic)
	testkit.Equal(t, "output", values(r.Records(out)), []string{"before", "after"})
	testkit.Equal(t, "dead letters", len(r.Records(r.dlq)), 0)
}

// An alarm signals that it was written to.
type alarm chan struct{}

func (a alarm) Write(p []byte) (int, error) {
	select {
	case a <- struct{}{}:
	default:
	}
	return len(p), nil
}
