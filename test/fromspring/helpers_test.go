package fromspring

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/sources/kafkasource"
)

var (
	errBusy    = errors.New("busy")
	errInvalid = errors.New("invalid")

	quiet = flow.Logger(slog.New(slog.DiscardHandler))
)

// A diary notes events, from any goroutine. It also serves as a log's output.
type diary struct {
	mu      sync.Mutex
	entries []string
}

func (d *diary) note(facts ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, strings.TrimSpace(fmt.Sprintln(facts...)))
}

func (d *diary) Write(p []byte) (int, error) {
	d.note(string(p))
	return len(p), nil
}

func (d *diary) read() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.entries)
}

func (d *diary) want(t *testing.T, entries ...string) {
	t.Helper()
	testkit.Equal(t, "events", d.read(), entries)
}

func (d *diary) wantInAnyOrder(t *testing.T, entries ...string) {
	t.Helper()
	testkit.Equal(t, "events", slices.Sorted(slices.Values(d.read())), slices.Sorted(slices.Values(entries)))
}

// recoverer notes each failure's element, attempts and error.
func (d *diary) recoverer() flow.Sink[flow.Failure] {
	return flow.SinkFunc(func(_ context.Context, f flow.Failure) error {
		d.note("recovered", f.Input, f.Attempts, f.Err)
		return nil
	})
}

// logger notes each entry, without its time.
func (d *diary) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(d, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

func failWith[T any](err error) func(context.Context, T) error {
	return func(context.Context, T) error { return err }
}

// A rig is a broker with one topic, of one partition, and its dead-letter topic.
type rig struct {
	*kafkatest.Broker
	cluster           kafka.Cluster
	topic, dlq, group string
}

func newRig(t *testing.T, opts ...kafkatest.Option) rig {
	t.Helper()
	t.Parallel()
	broker := kafkatest.New(t, opts...)
	topic := broker.TopicWithDLQ("orders", 1)
	return rig{broker, broker.Cluster(), topic, topic + ".DLQ", broker.Name("billing")}
}

func (r rig) source(opts ...kafkasource.Option) flow.Stream[kafka.Record] {
	return kafkasource.New(r.cluster, r.group, []string{r.topic}, opts...)
}

// backlog is a source that ends with the records that are there now.
func (r rig) backlog(opts ...kafkasource.Option) flow.Stream[kafka.Record] {
	return r.source(append(opts, kafkasource.StopAtEnd())...)
}

func (r rig) committed() int64 { return r.Committed(r.group, r.topic, 0).Offset }

// start runs a pipeline until the test ends.
func start[T any](t *testing.T, pipeline flow.Stream[T], opts ...flow.RunOption) {
	t.Helper()
	var running sync.WaitGroup
	running.Go(func() {
		if err := pipeline.Run(t.Context(), append([]flow.RunOption{quiet}, opts...)...); !errors.Is(err, context.Canceled) {
			t.Errorf("Run returned %v", err)
		}
	})
	t.Cleanup(running.Wait)
}
