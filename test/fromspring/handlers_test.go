package fromspring

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

func TestSpringsDefaultHandlerIsTenCallsAndOneError(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "bad", "good")
	var calls, log diary
	listen := func(_ context.Context, record kafka.Record) error {
		if calls.note(string(record.Value)); record.Offset == 0 {
			return errBusy
		}
		return nil
	}
	records := r.backlog(kafkasource.OrderByPartition())

	pipeline := records.
		Do(listen).
		RetryWithBackoff(retry.Fixed(0).Retries(9)).
		OnErrorResume(flow.Skip())

	testkit.Must(t, pipeline.Run(t.Context(), flow.Logger(log.logger().With("group", r.group))))
	calls.want(t, strings.Fields(strings.Repeat("bad ", 10)+"good")...)
	var errorEntries []string
	for _, entry := range log.read() {
		if strings.HasPrefix(entry, "level=ERROR") && strings.Contains(entry, "step=do-1") {
			errorEntries = append(errorEntries, entry)
		}
	}
	testkit.Equal(t, "errors", errorEntries, []string{
		fmt.Sprintf(`level=ERROR msg="gave up on record" group=%s step=do-1 record=%s[0]@0 attempt=10 error=busy`, r.group, r.topic),
	})
	testkit.Equal(t, "commit", r.committed(), 2)
}

func TestAWrapperSwallowsOrReplacesAnErrorBeforeThePolicy(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "duplicate", "invalid", "busy")
	errDuplicate := errors.New("duplicate")
	var calls diary
	listen := func(_ context.Context, record kafka.Record) error {
		calls.note(string(record.Value))
		return []error{errDuplicate, errInvalid, errBusy}[record.Offset]
	}

	handled := func(ctx context.Context, record kafka.Record) error {
		switch err := listen(ctx, record); {
		case errors.Is(err, errDuplicate):
			return nil
		case errors.Is(err, errInvalid):
			return retry.Permanent(fmt.Errorf("offset %d: %w", record.Offset, err))
		default:
			return err
		}
	}

	testkit.Must(t, r.backlog(kafkasource.OrderByPartition()).Do(handled).RetryWithBackoff(retry.Fixed(0).Retries(1)).
		OnErrorResume(kafkasink.DeadLetter(r.cluster)).Run(t.Context(), quiet))
	calls.want(t, "duplicate", "invalid", "busy", "busy")
	var dead diary
	for _, letter := range r.Records(r.dlq) {
		dead.note(deadletter.Parse(letter).Message)
	}
	dead.wantInAnyOrder(t, "offset 1: invalid", "busy")
	testkit.Equal(t, "commit", r.committed(), 3)
}

func TestPipelinesShareAPolicyAndAHandlerAndOneMayDiffer(t *testing.T) {
	t.Parallel()
	var d diary
	policy, handler := retry.Fixed(0).Retries(2), d.recoverer()
	single := flow.Of("a").Do(failWith[string](errBusy)).RetryWithBackoff(policy).OnErrorResume(handler)
	batched := flow.Of(1, 2).Batch(2, time.Hour).Do(failWith[[]int](errBusy)).RetryWithBackoff(policy).OnErrorResume(handler)
	other := flow.Of("b").Do(failWith[string](errBusy)).RetryWithBackoff(policy.Retries(0)).OnErrorResume(handler)
	testkit.Must(t, flow.Together(single, batched, other).Run(t.Context(), quiet))
	d.wantInAnyOrder(t, "recovered a 3 busy", "recovered 1 3 busy", "recovered 2 3 busy", "recovered b 1 busy")
}

func TestOneErrorStopsThePipelineAndARestartBeginsAtItsRecord(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "a", "b", "c", "d", "e", "f")
	errCorrupt, cluster := errors.New("corrupt"), r.cluster
	failures := map[int64]error{3: errCorrupt, 4: errBusy}
	var calls diary
	listen := func(_ context.Context, record kafka.Record) error {
		calls.note(record.Offset)
		return failures[record.Offset]
	}
	records := r.backlog(kafkasource.OrderByPartition())

	fatal := retry.Is(errCorrupt)
	pipeline := records.
		Do(listen).
		RetryWithBackoff(retry.Fixed(0).Retries(1).Unless(fatal)).
		OnErrorResume(kafkasink.DeadLetter(cluster), flow.When(func(f flow.Failure) bool { return !fatal(f.Err) }))

	if err := pipeline.Run(t.Context(), quiet); !errors.Is(err, errCorrupt) || !retry.As[*flow.UnhandledError](err) {
		t.Fatalf("Run returned %v", err)
	}
	testkit.Equal(t, "commit", r.committed(), 3)
	calls = diary{}
	delete(failures, 3)
	testkit.Must(t, pipeline.Run(t.Context(), quiet))
	testkit.Equal(t, "first call", calls.read()[0], "3")
	testkit.Equal(t, "commit", r.committed(), 6)
	testkit.Equal(t, "dead letter", string(r.WaitRecords(r.dlq, 1)[0].Value), "e")
}

func TestHooksHearOfAttemptsRecoveryAndFailedRecovery(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var log diary
		logger, calls := log.logger(), 0
		pipeline := flow.Of("a").
			Do(func(context.Context, string) error { calls++; return errBusy }).
			RetryWithBackoff(retry.Fixed(time.Second).Retries(2)).
			OnErrorResume(flow.SinkFunc(func(ctx context.Context, _ flow.Failure) error {
				if flow.Attempt(ctx) == 1 {
					return errInvalid
				}
				return nil
			}))

		hooks := flow.Hooks{
			Retrying: func(f flow.Failure, _ time.Duration) { logger.Info("failed", "attempt", f.Attempts) },
			Failed:   func(_ context.Context, f flow.Failure) { logger.Info("gave up", "attempt", f.Attempts) },
			Handled: func(f flow.Failure, _ string, err error) {
				if err != nil {
					logger.Warn("recovery failed", "cause", f.Err, "error", err)
					return
				}
				logger.Info("recovered", "record", f.Record, "cause", f.Err)
			},
		}

		testkit.Must(t, pipeline.Run(t.Context(), flow.Observe(hooks), quiet))
		log.want(t, "level=INFO msg=failed attempt=1", "level=INFO msg=failed attempt=2", `level=INFO msg="gave up" attempt=3`,
			`level=WARN msg="recovery failed" cause=busy error=invalid`, "level=INFO msg=recovered record=source-1@0 cause=busy")
		testkit.Equal(t, "calls", calls, 3)
	})
}

func TestAFailedRequestGetsOneReplyAndOneDeadLetter(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "request")
	replies, calls := r.Topic("replies", 1), 0
	type reply struct {
		Status string
		cause  error
	}
	testkit.Must(t, r.backlog().
		Process(func(context.Context, kafka.Record) (reply, error) { calls++; return reply{}, errBusy }).
		RetryWithBackoff(retry.Fixed(0).Retries(9)).
		Fallback(func(_ context.Context, f flow.Failure) (reply, error) { return reply{"FAILED", f.Err}, nil }).
		To(kafkasink.JSON[reply](r.cluster, replies)).
		Do(func(_ context.Context, v reply) error { return v.cause }).
		OnErrorResume(kafkasink.DeadLetter(r.cluster)).
		Run(t.Context(), quiet))
	testkit.Equal(t, "calls", calls, 10)
	testkit.Equal(t, "replies", values(r.Records(replies)), []string{`{"Status":"FAILED"}`})
	testkit.Equal(t, "dead letters", values(r.Records(r.dlq)), []string{"request"})
}

func values(records []kafka.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

func TestALabelInTheContextReachesEveryCallAndNoOutput(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "a", "b", "c")
	out := r.Topic("out", 1)
	type label struct{}
	var d diary
	testkit.Must(t, r.backlog().
		Filter(func(record kafka.Record) bool { return record.Group == r.group }).
		Do(func(ctx context.Context, _ kafka.Record) error { d.note(ctx.Value(label{})); return nil }).
		To(kafkasink.New(r.cluster, out)).
		Batch(3, time.Minute).
		Do(func(ctx context.Context, batch []kafka.Record) error {
			d.note(ctx.Value(label{}), len(batch))
			return nil
		}).
		Run(context.WithValue(t.Context(), label{}, "billing"), quiet))
	d.want(t, "billing", "billing", "billing", "billing 3")
	testkit.Equal(t, "headers", len(r.Records(out)[0].Headers), 0)
}

func TestRecordsAreLoggedOnRequestWithTheirBytesInHex(t *testing.T) {
	t.Parallel()
	var log diary
	logger := log.logger()
	records := flow.Of(kafka.Record{Topic: "orders", Partition: 1, Offset: 7, Key: []byte("k"), Value: []byte{0xff, 0xfe}})

	logged := records.Tap(func(r kafka.Record) {
		logger.Info("received", "record", r.String(), "key", fmt.Sprintf("%x", r.Key), "value", fmt.Sprintf("%x", r.Value))
	})

	testkit.Must(t, logged.Run(t.Context()))
	log.want(t, "level=INFO msg=received record=orders[1]@7 key=6b value=fffe")
}
