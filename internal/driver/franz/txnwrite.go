package franz

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/transact"
	"github.com/eddy/eddy/kafka"
)

// Upper bounds on what the format adds to the bytes of a batch, a record and a header.
const batchFraming, recordFraming, headerFraming = 61, 32, 10

var errEpochRaised = errors.New("the client raised its epoch during the transaction, which aborted it")

// spareRecords rests on Flush, which awaits each record that the client has buffered. With a limit on
// that buffer, the client could still hold others.
var spareRecords = sync.Pool{New: func() any { return new([]kgo.Record) }}

// produce returns nil once the broker has all outputs. It writes them in rounds, each with
// at most one batch's worth for a partition, and stops after a round that failed.
func (s *session) produce(ctx context.Context, outputs []*driver.Output) (err error) {
	room, _ := spareRecords.Get().(*[]kgo.Record)
	records := slices.Grow((*room)[:0], len(outputs))[:len(outputs)]
	defer func() {
		if err == nil { // otherwise the client may still have some
			clear(records)
			*room = records
			spareRecords.Put(room)
		}
	}()
	return s.inTime(ctx, func(ctx context.Context) error {
		topics, now := map[string]*topicLayout{}, time.Now()
		promise := s.promiseFor(records, outputs)
		for i, output := range outputs {
			record := output.Record
			if err := driver.Prepare(&record); err != nil {
				s.fail(transact.Failure{Output: output, Err: err, Alone: true})
				return err
			}
			layout := topics[record.Topic]
			if layout == nil {
				var err error
				if layout, err = s.layoutOf(ctx, record.Topic); err != nil {
					return err
				}
				topics[record.Topic] = layout
			}
			r := &records[i]
			r.Topic, r.Partition, r.Key, r.Value, r.Timestamp = record.Topic, s.partitionOf(&record, layout), record.Key, record.Value, record.Timestamp
			if setHeaders(r, record.Headers); r.Timestamp.IsZero() {
				r.Timestamp = now
			}
			size := driver.Size(&record) + recordFraming + headerFraming*len(r.Headers)
			if taken := layout.round[r.Partition]; output.FlushBefore || taken > 0 && batchFraming+taken+size > s.config.BatchBytes {
				if err := s.flush(ctx); err != nil {
					return err
				}
				for _, each := range topics {
					clear(each.round)
				}
			}
			layout.round[r.Partition] += size
			s.client.Produce(ctx, r, promise)
		}
		return s.flush(ctx)
	})
}

type topicLayout struct {
	// round holds each partition's bytes in the present round.
	round []int
	// sticky takes the transaction's records that have no key.
	sticky int32
}

func (s *session) partitionOf(r *kafka.Record, in *topicLayout) int32 {
	// A failure handler's topic may have been made anew with fewer partitions.
	if r.Partition >= 0 && int(r.Partition) < len(in.round) {
		return r.Partition
	}
	if partition, keyed := s.producing.PartitionOf(r.Key, len(in.round)); keyed {
		return partition
	}
	return in.sticky
}

// layoutOf waits for a topic that is missing.
func (s *session) layoutOf(ctx context.Context, topic string) (*topicLayout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	request.AllowAutoTopicCreation = s.flag("allow.auto.create.topics", false)
	var partitions int
	maxAge, _ := s.client.OptValue(kgo.MetadataMaxAge).(time.Duration)
	err := s.persist(ctx, func(ctx context.Context) error {
		response, err := s.client.RequestCachedMetadata(ctx, request, maxAge)
		if maxAge = time.Nanosecond; err != nil {
			return err
		}
		for _, t := range response.Topics {
			partitions, err = len(t.Partitions), kerr.ErrorForCode(t.ErrorCode)
		}
		if err == nil && partitions == 0 {
			return kerr.LeaderNotAvailable
		}
		return err
	})
	if err != nil {
		return nil, driver.WriteError(topic, err)
	}
	return &topicLayout{round: make([]int, partitions), sticky: rand.Int32N(int32(partitions))}, nil
}

// promiseFor returns the promise of records that stand for the outputs with their indexes.
func (s *session) promiseFor(records []kgo.Record, outputs []*driver.Output) func(*kgo.Record, error) {
	outputOf := sync.OnceValue(func() map[*kgo.Record]*driver.Output {
		all := make(map[*kgo.Record]*driver.Output, len(records))
		for i, output := range outputs {
			all[&records[i]] = output
		}
		return all
	})
	return func(r *kgo.Record, err error) {
		if err == nil && (r.ProducerID != s.producerID || r.ProducerEpoch != s.epoch) {
			err = errEpochRaised
		}
		if err != nil {
			s.fail(transact.Failure{Output: outputOf()[r], Partition: r.Partition, Err: s.explain(err)})
		}
	}
}

func (s *session) fail(f transact.Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, f)
}

// flush returns the most telling failure of the outputs so far. Once a batch is refused the
// client raises its epoch, which makes others look fenced.
func (s *session) flush(ctx context.Context) error {
	err := s.client.Flush(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	var fenced, raised error
	for _, f := range s.failures {
		switch {
		case transact.IsFenced(f.Err):
			fenced = f.Err
		case errors.Is(f.Err, errEpochRaised):
			raised = f.Err
		default:
			return f.Err
		}
	}
	return cmp.Or(raised, fenced, err)
}

func (s *session) Failures() []transact.Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := s.failures
	s.failures = nil
	return failures
}
