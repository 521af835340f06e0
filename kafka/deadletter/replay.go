package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/eddy/eddy/internal/browse"
	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/headers"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/replaylog"
	"github.com/eddy/eddy/kafka"
)

const defaultMaxReplays = 3

// ReplayOptions adjust a [Queue.Replay]. The zero value sends each letter's own
// bytes to its origin, for the group that failed, as fast as the broker takes them.
type ReplayOptions struct {
	// To is a topic to write to instead of the origin, such as one for compensation.
	// Records are placed there by key, and are for every group unless Group is set.
	To string
	// Value, unless nil, replaces the value. The filter's At must name one letter.
	Value []byte
	// Group marks the records for this group instead of the one that failed.
	Group string
	// AllGroups leaves the mark out, so that every group processes the records.
	AllGroups bool
	// DropHeaders names headers of the application to leave out.
	DropHeaders []string
	// Rate is the most records to send in a second. Zero means no limit.
	Rate float64
	// MaxReplays leaves a letter alone if that many replays led to it. The default is 3.
	MaxReplays int

	// Reason is kept in the replay log. It may have 1,024 bytes.
	Reason string
	// DryRun writes and creates nothing, and reports what would be done.
	DryRun bool
	// Progress, if set, is called on the caller's goroutine once for each letter:
	// with nil when it is done, or with the reason why it was left as it is.
	Progress func(Letter, error)

	_ struct{}
}

// Replay writes the letters that f selects to their origin topic and partition,
// with their key, value and application headers, the current time, and no retry
// state. Each is marked for the group that failed, so that the eddy consumers of
// other groups skip it. Any other consumer of the topic will see it again.
//
// A letter that cannot be sent, because it names no origin, is too large or has
// been replayed too often, is left as it is, and the rest go on. Any other
// trouble ends the replay with an error. The Result is valid either way.
//
// Letters are sent in batches of up to 1,000, and each batch is recorded in the
// replay log once the broker has confirmed it. If ctx ends, the batch in flight
// is finished first, so another call sends exactly what is left. A crash can
// repeat one batch, and two replays that run at once can both send a letter.
func (q *Queue) Replay(ctx context.Context, f Filter, o ReplayOptions) (Result, error) {
	if err := q.check(f, o); err != nil {
		return Result{}, err
	}
	routes := &router{queue: q, options: o, partitions: map[string]int{}}
	if o.To != "" {
		if n, err := routes.partitionsOf(ctx, o.To); err != nil || n == 0 {
			return Result{}, cmp.Or(err, browse.Missing(o.To))
		}
	}
	work := &action{
		queue: q, router: routes, rate: o.Rate, dryRun: o.DryRun, progress: o.Progress,
		note: replaylog.Note{Action: replaylog.Replayed, Reason: o.Reason, Repaired: o.Value != nil},
	}
	return work.run(ctx, f)
}

func (q *Queue) check(f Filter, o ReplayOptions) error {
	switch {
	case q.owns(o.To):
		return fmt.Errorf("%s cannot be replayed onto itself or its replay log; name another topic", q.name)
	case o.Value != nil && len(f.At) != 1:
		return errors.New("a repaired value is for one dead letter; give its position")
	case o.Group != "" && o.AllGroups:
		return errors.New("a replay is for one group or for all; choose one")
	case o.Rate < 0 || math.IsNaN(o.Rate):
		return fmt.Errorf("the rate is %v; give a number of records a second, or 0 for no limit", o.Rate)
	case o.MaxReplays < 0:
		return fmt.Errorf("the limit on replays is %d; give 1 or more", o.MaxReplays)
	}
	return nil
}

func (q *Queue) owns(topic string) bool { return topic == q.name || topic == q.log.name }

// A router decides where and in what form letters are replayed.
type router struct {
	queue      *Queue
	options    ReplayOptions
	partitions map[string]int // 0 for a topic that does not exist
}

// route returns the record to write, or else why this letter is refused, or an
// error that ends the replay.
func (r *router) route(ctx context.Context, l Letter) (_ kafka.Record, refusal, err error) {
	topic := cmp.Or(r.options.To, l.Origin.Topic)
	switch limit := cmp.Or(r.options.MaxReplays, defaultMaxReplays); {
	case l.Replays >= limit:
		return kafka.Record{}, fmt.Errorf("it has reached the limit of %d replays; mend the cause, then raise the limit", limit), nil
	case client.ValidateTopic(topic) != nil:
		return kafka.Record{}, errors.New("its headers name no usable origin; name a topic to replay it to"), nil
	case r.queue.owns(topic):
		return kafka.Record{}, errors.New("its origin is the dead-letter topic itself; name a topic to replay it to"), nil
	}
	n, err := r.partitionsOf(ctx, topic)
	if err != nil {
		return kafka.Record{}, nil, err
	}
	if n == 0 {
		return kafka.Record{}, fmt.Errorf("its origin %s does not exist; create it, or name another topic", topic), nil
	}
	return replayOf(l, r.options, topic, n), nil, nil
}

func (r *router) partitionsOf(ctx context.Context, topic string) (int, error) {
	n, known := r.partitions[topic]
	if !known {
		found, err := browse.Describe(ctx, r.queue.cluster, topic)
		if err != nil {
			return 0, err
		}
		n = len(found[topic].Spans)
		r.partitions[topic] = n
	}
	return n, nil
}

func replayOf(l Letter, o ReplayOptions, topic string, partitions int) kafka.Record {
	origin := l.Origin
	out := kafka.Record{Topic: topic, Partition: browse.AnyPartition, Key: origin.Key, Value: origin.Value}
	if o.Value != nil {
		out.Value = o.Value
	}
	home, group := topic == origin.Topic, o.Group
	if home && origin.Partition >= 0 && int(origin.Partition) < partitions {
		out.Partition = origin.Partition
	}
	if home && !o.AllGroups {
		group = cmp.Or(group, origin.Group)
	}
	// The next dead letter inherits a first origin, with its topic and group. So
	// there is one only if no other topic or group can be the one that fails.
	var first headers.Origin
	if home && group != "" && group == origin.Group {
		first = headers.Origin{
			Topic: topic, Partition: origin.Partition, Offset: origin.Offset,
			Timestamp: origin.Timestamp, TimestampType: origin.TimestampType, Group: group,
		}
	}
	user := slices.DeleteFunc(slices.Clone(origin.Headers), func(h kafka.Header) bool { return slices.Contains(o.DropHeaders, h.Key) })
	out.Headers = headers.Replay(l.Record, user, first)
	if group != "" {
		out.Headers = append(out.Headers, kafka.Header{Key: link.OnlyForGroup, Value: []byte(group)})
	}
	return out
}
