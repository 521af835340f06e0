package driver

import (
	"context"
	"log/slog"
	"time"

	"github.com/eddy/eddy/kafka"
)

// A ConsumerConfig is what a consumer needs beside its cluster.
type ConsumerConfig struct {
	// Group is empty for a consumer that joins none. Such a one ignores isolation.level, and
	// may Resume any partition.
	Group string
	// Uncommitted adds the records of open and aborted transactions.
	Uncommitted bool
	// Borrows says that the caller copies the bytes that it keeps, so batches may be [Batch.Borrowed].
	Borrows bool
	// Log takes the client's log. Nil discards it.
	Log *slog.Logger
}

// Properties returns the properties of such a consumer.
func (config ConsumerConfig) Properties(c kafka.Cluster) (Properties, error) {
	properties, err := ConsumerProperties(c, config.Group)
	if err == nil && config.Uncommitted {
		properties["isolation.level"] = "read_uncommitted"
	}
	return properties, err
}

// A Consumer fetches the partitions that it is told to, from where it is told to, and
// never commits by itself.
//
// One goroutine, the poller, makes all calls but those of [Offsets] and Admin. Those are
// safe on any goroutine, and must have returned before Close.
type Consumer interface {
	Offsets
	// Admin lasts as long as the consumer. Its calls do not wait behind a fetch.
	Admin() Admin

	// Subscribe joins the group. A later call may add topics, and must list the earlier ones too.
	// While an earlier member holds the group.instance.id, Poll returns [UnreleasedInstanceID] now
	// and then, and the consumer keeps trying.
	Subscribe(topics []string, on Rebalances) error

	// Poll returns up to limit records, and waits at most wait for the first. The batches are
	// valid until the next Poll, and their records' bytes for good. An error is about the
	// consumer as a whole, and comes without batches.
	//
	// A position outside the log moves to the log's start, and one in a part of the log that was
	// cut off moves to the cut. So a batch can begin before the last one's end.
	Poll(wait time.Duration, limit int) ([]Batch, error)

	// Resume fetches partitions from the given positions, whatever was polled of them before.
	Resume(from map[TopicPartition]Position)
	// Pause stops fetching partitions. The positions say where each is likely to resume.
	Pause(at map[TopicPartition]Position)
	// Forget drops what the client knows of a topic that has got another id. Its
	// partitions must be paused, and may then be resumed in the new topic.
	Forget(topic string)
	// Resting reports whether the consumer itself holds a partition back, so that others get their turn.
	Resting(TopicPartition) bool

	// Close leaves the group. It may run the callbacks.
	Close() error
}

// Rebalances are a group's callbacks. They run inside Poll and Close, and the rebalance waits for them.
type Rebalances struct {
	// Assigned is called after each rebalance, with the partitions gained, if any. They are
	// paused until it, or a later call, resumes them.
	Assigned func([]TopicPartition)
	// Revoked may still commit, unless the partitions are lost.
	Revoked func(partitions []TopicPartition, lost bool)
}

// Offsets are a member's calls to its group's coordinator.
type Offsets interface {
	// Committed returns the commits of those partitions that have one. It fails, or waits,
	// while a transaction has offsets pending.
	Committed(context.Context, []TopicPartition) (map[TopicPartition]Commit, error)
	// Commit does not check that the partitions are still assigned. It may outlast ctx.
	Commit(context.Context, map[TopicPartition]Commit) error
	// Generation identifies the member's present assignment to a transaction.
	Generation() (Generation, error)
}

// A Generation has a meaning only to the driver that returned it.
type Generation any

// A Position is a place in a partition's log.
type Position struct {
	// Offset is that of the next record to read, or Unknown for the log's start.
	Offset int64
	// Epoch is the leader epoch of the record before it, or Unknown.
	Epoch int32
}

// LogStart is the position of a partition's oldest record.
var LogStart = Position{Unknown, Unknown}

// A Commit is what a group stores for a partition.
type Commit struct {
	Position
	Metadata string
}

// A Batch is a run of one partition's records, in order and of one leader epoch. It may have none.
type Batch struct {
	TopicPartition
	// Records lack their Group and Delivery.
	Records []kafka.Record
	// Borrowed is true if the records' bytes lie in the buffer of a whole fetch, which one of them would keep alive.
	Borrowed bool
	// Next is where the partition goes on: past the records, and any gap or marker behind them.
	Next Position
	// Start and End are those of the log as the fetch saw it, or Unknown.
	Start, End int64
	// AtEnd is true if there is nothing more to read for now.
	AtEnd bool
}

// First returns the offset at which the batch begins.
func (b *Batch) First() int64 {
	if len(b.Records) > 0 {
		return b.Records[0].Offset
	}
	return b.Next.Offset
}
