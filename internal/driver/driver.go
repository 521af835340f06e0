// Package driver is the seam between eddy and a Kafka client. It says what eddy needs of
// a client, which properties are safe, and what each error means. The packages confluent
// and franz implement it, and package open chooses between them.
package driver

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/eddy/eddy/kafka"
)

// A Driver opens one client library's consumers, producers and admin clients. Each error
// that it or they return is free of secrets, and wraps an [*Error] if it is the client's.
type Driver interface {
	// NewConsumer does not wait for a broker.
	NewConsumer(kafka.Cluster, ConsumerConfig) (Consumer, error)
	// NewProducer does not wait for a broker.
	NewProducer(kafka.Cluster, ProducerConfig) (Producer, error)
	// OpenTxn takes over a transactional id, which ends any transaction of its last user. A nil
	// logger discards the client's log. It also takes the id with the suffix ".owner", if it may.
	OpenTxn(ctx context.Context, c kafka.Cluster, id string, log *slog.Logger) (Txn, error)
	// WithAdmin runs f with a short-lived admin client, under a context that ends after
	// timeout. If the cluster cannot be used, the error names the cause and the fix: at once
	// for a bad certificate or a refused login, otherwise after timeout. It matches a context
	// error only if ctx itself ended.
	WithAdmin(ctx context.Context, c kafka.Cluster, timeout time.Duration, f func(context.Context, Admin) error) error
}

// A TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns the name in the form "orders[2]".
func (tp TopicPartition) String() string { return fmt.Sprintf("%s[%d]", tp.Topic, tp.Partition) }

// Compare orders by topic, and then by partition.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// Unknown stands for an offset or a leader epoch that is not known.
const Unknown = -1

// AnyPartition leaves a record's partition to the partitioner.
const AnyPartition = -1

// DefaultMaxMessageBytes is Kafka's default limit on a batch of records.
const DefaultMaxMessageBytes = 1_048_588

// MaxRequestBytes is the most that a client can be allowed to send at once.
const MaxRequestBytes = 1_000_000_000

// Size returns the bytes of a record's key, value and headers.
func Size(r *kafka.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// CopyBytes moves a record's key, value and header values into one new buffer. It changes the
// list of headers in place.
func CopyBytes(r *kafka.Record) { copyInto(make([]byte, 0, Size(r)), r) }

// CopyTogether is [CopyBytes] with one buffer for all records.
func CopyTogether(records []kafka.Record) {
	size := 0
	for i := range records {
		size += Size(&records[i])
	}
	buffer := make([]byte, 0, size)
	for i := range records {
		buffer = copyInto(buffer, &records[i])
	}
}

// copyInto uses the capacity beyond buffer's length, and returns a buffer that has the rest.
func copyInto(buffer []byte, r *kafka.Record) []byte {
	own := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		buffer = append(buffer[len(buffer):], b...)
		return slices.Clip(buffer)
	}
	r.Key, r.Value = own(r.Key), own(r.Value)
	for i := range r.Headers {
		r.Headers[i].Value = own(r.Headers[i].Value)
	}
	return buffer
}
