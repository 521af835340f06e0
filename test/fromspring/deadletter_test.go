package fromspring

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

func TestTextUndecodableAndNullBytesReachTheDeadLetterTopicIntact(t *testing.T) {
	r := newRig(t)
	sources := r.Produce(r.topic, kafka.Record{Value: []byte(`"text"`)}, kafka.Record{Key: []byte{0xff, 0xfe}, Value: []byte("{x")}, kafka.Record{})
	testkit.Must(t, r.backlog().TryMap(kafka.DecodeJSON[*string]).Do(failWith[*string](errBusy)).
		OnErrorResume(kafkasink.DeadLetter(r.cluster)).Run(t.Context(), quiet))
	dead := r.Records(r.dlq)
	testkit.Equal(t, "dead letters", len(dead), len(sources))
	for _, letter := range dead {
		source := sources[deadletter.Parse(letter).Origin.Offset]
		testkit.Equal(t, "key and value", [][]byte{letter.Key, letter.Value}, [][]byte{source.Key, source.Value})
		if slices.ContainsFunc(letter.Headers, func(h kafka.Header) bool { return strings.HasPrefix(h.Key, "spring") }) {
			t.Errorf("headers: %q", letter.Headers)
		}
	}
}

func TestEarlierErrorsCanBeKept(t *testing.T) {
	r := newRig(t)
	const trace = "kafka_dlt-exception-stacktrace"
	r.Produce(r.topic, kafka.Record{Headers: []kafka.Header{{Key: trace, Value: []byte("earlier")}}})

	keepTraces := kafkasink.EditHeaders(func(f flow.Failure, hs []kafka.Header) []kafka.Header {
		source, _ := f.Origin.(kafka.Record)
		earlier := slices.DeleteFunc(slices.Clone(source.Headers), func(h kafka.Header) bool { return h.Key != trace })
		return append(earlier, hs...)
	})

	testkit.Must(t, r.backlog().Do(failWith[kafka.Record](errBusy)).OnErrorResume(kafkasink.DeadLetter(r.cluster, keepTraces)).Run(t.Context(), quiet))
	var traces diary
	for _, h := range r.Records(r.dlq)[0].Headers {
		if h.Key == trace {
			traces.note(string(h.Value))
		}
	}
	traces.want(t, "earlier", "busy")
}

func TestDeadLettersCanHaveTheHeaderNamesOfSpringsChain(t *testing.T) {
	r := newRig(t)
	source := r.ProduceValues(r.topic, "a")[0]

	chainNames := kafkasink.EditHeaders(func(_ flow.Failure, hs []kafka.Header) []kafka.Header {
		for i, h := range hs {
			if h.Key != "kafka_dlt-original-consumer-group" {
				hs[i].Key = strings.Replace(h.Key, "kafka_dlt-", "kafka_", 1)
			}
		}
		return hs
	})

	testkit.Must(t, r.backlog().Do(failWith[kafka.Record](errBusy)).OnErrorResume(kafkasink.DeadLetter(r.cluster, chainNames)).Run(t.Context(), quiet))
	dead := r.Records(r.dlq)[0]
	for name, want := range map[string]string{"kafka_original-topic": r.topic, "kafka_exception-message": "busy", "kafka_dlt-original-consumer-group": r.group} {
		got, _ := dead.Header(name)
		testkit.Equal(t, name, string(got), want)
	}
	testkit.Equal(t, "origin", deadletter.Parse(dead).Origin.String(), source.String())
}

func TestARetryableTopicWithIndexedNamesAndATimeout(t *testing.T) {
	r := newRig(t)
	r.Produce(r.topic, kafka.Record{Value: []byte("new")}, kafka.Record{Value: []byte("old"), Timestamp: time.Now().Add(-2 * time.Hour)})
	var calls diary
	listen := func(ctx context.Context, record kafka.Record) error {
		calls.note(string(record.Value), record.EarlierAttempts+flow.Attempt(ctx))
		return errBusy
	}
	cluster, group, topics := r.cluster, r.group, []string{r.topic}
	delays := []time.Duration{10 * time.Millisecond, 20 * time.Millisecond, 40 * time.Millisecond}

	byIndex := func(topic string, tier int) string { return fmt.Sprintf("%s-retry-%d", topic, tier) }
	inTime := func(f flow.Failure) bool {
		source, ok := f.Origin.(kafka.Record)
		return ok && time.Since(source.Timestamp) < time.Hour
	}
	pipeline := kafkasource.New(cluster, group, topics,
		kafkasource.RetryTopics(delays...), kafkasource.RetryTopicNames(byIndex), kafkasource.CreateTopics()).
		Do(listen).
		OnErrorResume(kafkasink.RetryLater(cluster), flow.When(inTime)).
		OnErrorResume(kafkasink.DeadLetter(cluster, kafkasink.Suffix("-dlt"), kafkasink.CreateTopics()))

	start(t, pipeline)
	r.WaitRecords(r.topic+"-dlt", 2)
	for _, suffix := range []string{"-retry-0", "-retry-1", "-retry-2"} {
		testkit.Equal(t, suffix, values(r.Records(r.topic+suffix)), []string{"new"})
	}
	calls.wantInAnyOrder(t, "new 1", "new 2", "new 3", "new 4", "old 1")
}

func TestAChainMayEndWithoutADeadLetterTopic(t *testing.T) {
	r := newRig(t)
	r.ProduceValues(r.topic, "a")
	tier := r.topic + "." + r.group + ".retry-0"
	r.CreateTopic(tier, 1)
	start(t, r.source(kafkasource.RetryTopics(time.Millisecond)).Do(failWith[kafka.Record](errBusy)).
		OnErrorResume(kafkasink.RetryLater(r.cluster)).OnErrorResume(flow.Skip()))
	r.WaitCommit(r.group, tier, 0, 1)
	testkit.Equal(t, "retry records and dead letters", len(r.Records(tier))+len(r.Records(r.dlq)), 1)
}

func TestADeadLetterListenerThatFailsRequeuesOrSkips(t *testing.T) {
	for _, requeues := range []bool{true, false} {
		t.Run(fmt.Sprint("requeues=", requeues), func(t *testing.T) {
			r := newRig(t)
			source := r.ProduceValues(r.topic, "a")[0]
			testkit.Must(t, r.backlog().Do(failWith[kafka.Record](errBusy)).OnErrorResume(kafkasink.DeadLetter(r.cluster)).Run(t.Context(), quiet))
			var calls diary
			alert := func(_ context.Context, letter deadletter.Letter) error {
				calls.note(letter.Origin)
				return errInvalid
			}
			cluster, group := r.cluster, r.Name("alerts")
			deadLetters := kafkasource.New(cluster, group, []string{r.dlq})

			pipeline := deadLetters.
				Map(deadletter.Parse).
				Do(alert).
				OnErrorResume(kafkasink.Republish(cluster, 5)). // without this line, FAIL_ON_ERROR
				OnErrorResume(flow.Skip())

			deliveries := 6
			if !requeues {
				pipeline, deliveries = deadLetters.Map(deadletter.Parse).Do(alert).OnErrorResume(flow.Skip()), 1
			}
			start(t, pipeline)
			r.WaitCommit(group, r.dlq, 0, int64(deliveries))
			calls.want(t, slices.Repeat([]string{source.String()}, deliveries)...)
			testkit.Equal(t, "records", len(r.Records(r.dlq)), deliveries)
		})
	}
}
