package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
)

// A ProducerConfig is what a producer needs beside its cluster.
type ProducerConfig struct {
	// BatchBytes and RecordBytes, unless zero, replace batch.size and message.max.bytes.
	BatchBytes, RecordBytes int
	// Partitions holds the counts of topics that were just looked up, so that their first writes
	// need not wait for another look-up.
	Partitions map[string]int
	// Impatient fails a write that the client gives up, as for a missing topic, where it would
	// be sent again. It is for callers that repeat writes themselves. Both kinds of producer
	// wait for a broker that is down, once they have found the topic.
	Impatient bool
	// OnFatal, if set, is called once with a [Fatal] error, before any write fails with it.
	OnFatal func(error)
	// Log takes the client's log, and warnings of outages. Nil discards them.
	Log *slog.Logger
}

// A Producer writes each partition's records in the order in which it accepted them. It is
// safe for concurrent use.
type Producer interface {
	// Produce accepts a record for its Topic, and its Partition or [AnyPartition]. It waits for
	// room until ctx ends. The topic's name must be legal, and the record's bytes must not
	// change until done is called.
	//
	// If it returns nil, done is called once, on any goroutine, and must not wait. Nil means
	// that every in-sync replica has the record. A record at fault gets an error of [Refused],
	// and the rest of its batch is sent again. If ctx ends, the record is withdrawn with ctx's
	// error, unless it is on the wire.
	Produce(ctx context.Context, r kafka.Record, done func(error)) error
	// Close drops the unfinished writes without calling their done. It returns when ctx ends
	// at the latest.
	Close(ctx context.Context) error
}

// ErrProducerClosed is the error of a write to a producer that is closed.
var ErrProducerClosed = errors.New("the Kafka producer is closed")

// WriteError names the topic that a write failed for.
func WriteError(topic string, err error) error {
	return fmt.Errorf("write to topic %s: %w", topic, err)
}

// Refused returns the [retry.Permanent] error of a record that would be refused again.
func Refused(topic string, err error) error {
	if IsTooLarge(err) {
		err = fmt.Errorf("%w; raise the topic's max.message.bytes, and message.max.bytes in Cluster.Properties if that is the lower", err)
	}
	return retry.Permanent(WriteError(topic, err))
}

// RefuseSize is [Refused] for a record that is known to be too large without asking a broker.
func RefuseSize(topic string, size, limit int) error {
	return Refused(topic, &Error{Code: MessageTooLarge, Err: fmt.Errorf("the record is too large: it takes %d bytes, and the limit is %d", size, limit)})
}

var (
	epoch = time.UnixMilli(0)
	// librdkafka takes the epoch itself for "now", and both clients count in nanoseconds.
	earliest, latest = time.UnixMilli(1), time.Unix(0, math.MaxInt64)
)

// Prepare makes r a record that both clients write alike, or returns an error of [Refused].
func Prepare(r *kafka.Record) error {
	invalid := func(code Code, err error) error { return Refused(r.Topic, &Error{Code: code, Err: err}) }
	for _, h := range r.Headers {
		if strings.IndexByte(h.Key, 0) >= 0 {
			return invalid(InvalidRecord, errors.New("a header name has a NUL byte, where librdkafka would cut it short; remove the byte"))
		}
	}
	switch t := r.Timestamp; {
	case t.IsZero():
	case t.Before(epoch) || t.After(latest):
		return invalid(InvalidTimestamp, fmt.Errorf("the timestamp %v is not between 1970 and 2262; leave it zero for the current time", t))
	case t.Before(earliest):
		r.Timestamp = earliest
	}
	return nil
}
