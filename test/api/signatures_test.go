package api

import (
	"context"
	"iter"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

// This file compiles only while the core of the API has exactly these signatures.

type (
	in  struct{}
	out struct{}
)

func has[T any](T) bool { return true }

var (
	stream  flow.Stream[in]
	stage   flow.Stage[in]
	policy  retry.Policy
	failure flow.Failure
	cluster kafka.Cluster
	record  kafka.Record
)

var _ = []bool{
	has[func(...in) flow.Stream[in]](flow.Of[in]),
	has[func(iter.Seq[in]) flow.Stream[in]](flow.FromSeq[in]),
	has[func(<-chan in) flow.Stream[in]](flow.FromChan[in]),
	has[func(func(in) out) flow.Stream[out]](stream.Map[out]),
	has[func(func(in) (out, error)) flow.Stream[out]](stream.TryMap[out]),
	has[func(func(in) bool) flow.Stream[in]](stream.Filter),
	has[func(func(in) []out) flow.Stream[out]](stream.FlatMap[out]),
	has[func(func(in) string) flow.Stream[in]](stream.KeyBy[string]),
	has[func(int, time.Duration) flow.Stream[[]in]](stream.Batch[[]in]),
	has[func(flow.Operator[in, out]) flow.Stream[out]](stream.Via[out]),
	has[func(func(context.Context, in) (out, error), ...flow.Option) flow.Stage[out]](stream.Process[out]),
	has[func(func(context.Context, in) error, ...flow.Option) flow.Stage[in]](stream.Do),
	has[func(flow.Sink[in], ...flow.Option) flow.Stage[in]](stream.To),
	has[func(retry.Policy) flow.Stream[in]](stage.RetryWithBackoff),
	has[func(flow.Sink[flow.Failure], ...flow.ResumeOption) flow.Stream[in]](stream.OnErrorResume),
	has[func(context.Context, ...flow.RunOption) error](stream.Run),
	has[func(context.Context, ...flow.RunOption) ([]in, error)](stream.Collect),
	has[func(func(context.Context, in) error) flow.Sink[in]](flow.SinkFunc[in]),
	has[func(int) flow.Option](flow.Workers),
	has[func() flow.Option](flow.InOrder),
	has[func(time.Duration) flow.Option](flow.Timeout),
	has[func(context.Context) int](flow.Attempt),
	has[*flow.Stream[in]](&stage.Stream),
	has[flow.Stream[in]](flow.Merge(stream, stage)),
	has[flow.Stream[out]](flow.Zip(stream, stage, func(in, in) out { return out{} })),
	has[*error](&failure.Err), has[*any](&failure.Input), has[*any](&failure.Origin), has[*int](&failure.Attempts),

	has[func(time.Duration) retry.Policy](retry.Fixed),
	has[func(time.Duration) retry.Policy](retry.Exponential),
	has[func(time.Duration) retry.Policy](policy.Cap),
	has[func(int) retry.Policy](policy.Retries),
	has[func(error) error](retry.Permanent),

	has[*string](&cluster.Brokers), has[*map[string]string](&cluster.Properties),
	has[*string](&record.Topic), has[*int32](&record.Partition), has[*int64](&record.Offset),
	has[*[]byte](&record.Key), has[*[]byte](&record.Value),
	has[*[]kafka.Header](&record.Headers), has[*time.Time](&record.Timestamp),
	has[struct {
		Key   string
		Value []byte
	}](kafka.Header{}),
	has[func(kafka.Record) (in, error)](kafka.DecodeJSON[in]),

	has[func(kafka.Cluster, string, []string, ...kafkasource.Option) flow.Stream[kafka.Record]](kafkasource.New),
	has[func(...time.Duration) kafkasource.Option](kafkasource.RetryTopics),
	has[func(string) kafkasource.Option](kafkasource.ExactlyOnce),

	has[func(kafka.Cluster, string, ...kafkasink.Option) flow.Sink[kafka.Record]](kafkasink.New),
	has[func(kafka.Cluster, string, ...kafkasink.Option) flow.Sink[in]](kafkasink.JSON[in]),
	has[func(kafka.Cluster, ...kafkasink.RetryOption) flow.Sink[flow.Failure]](kafkasink.RetryLater),
	has[func(kafka.Cluster, ...kafkasink.DeadLetterOption) flow.Sink[flow.Failure]](kafkasink.DeadLetter),
}
