package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/kafka"
)

// Records returns all that a read_committed consumer can read from topic now, ordered by
// partition and then offset. It joins no group, and fails if the topic does not exist.
func (c *Client) Records(ctx context.Context, topic string) ([]kafka.Record, error) {
	reader := topicReader{client: c, topic: topic}
	return poll(ctx, fmt.Sprintf("read %q", topic), func() ([]kafka.Record, error) {
		records, err := reader.readToEnd(ctx)
		return records, mustExist(err)
	})
}

// WaitRecords waits until topic exists and holds at least n records, and returns all of them as
// [Client.Records] does. If ctx ends first, the error says how many there were.
func (c *Client) WaitRecords(ctx context.Context, topic string, n int) ([]kafka.Record, error) {
	reader := topicReader{client: c, topic: topic}
	return poll(ctx, fmt.Sprintf("wait for %d records in %q", n, topic), func() ([]kafka.Record, error) {
		records, err := reader.readToEnd(ctx)
		if err == nil && len(records) < n {
			err = fmt.Errorf("found %d", len(records))
		}
		return records, err
	})
}

// A topicReader fetches by hand, because a consumer cannot tell that it has reached the end
// of a log whose last records are aborted or compacted away.
type topicReader struct {
	client  *Client
	topic   string
	next    []int64          // by partition
	records [][]kafka.Record // by partition
}

// readToEnd fetches what is new since the last call, and returns all that was ever fetched.
func (r *topicReader) readToEnd(ctx context.Context) ([]kafka.Record, error) {
	admin := r.client.admin
	starts, err := byPartition(admin.ListStartOffsets(ctx, r.topic))
	if err != nil {
		return nil, err
	}
	ends, err := byPartition(admin.ListCommittedOffsets(ctx, r.topic))
	if err != nil {
		return nil, err
	}
	topics, err := admin.ListTopicsWithInternal(ctx, r.topic)
	if err != nil {
		return nil, err
	}

	for partition := range min(len(starts), len(ends)) {
		if partition == len(r.next) {
			r.next, r.records = append(r.next, 0), append(r.records, nil)
		}
		r.next[partition] = max(r.next[partition], starts[partition])
		for r.next[partition] < ends[partition] {
			if err := r.fetch(ctx, topics[r.topic], int32(partition)); errors.Is(err, kerr.OffsetOutOfRange) {
				return nil, errors.New("the log was trimmed while it was read") // not final: the next call finds its new start
			} else if err != nil {
				return nil, err
			}
		}
	}
	return slices.Concat(r.records...), nil
}

func (r *topicReader) fetch(ctx context.Context, topic kadm.TopicDetail, partition int32) error {
	offset := r.next[partition]
	leader := r.client.client.Broker(int(topic.Partitions[partition].Leader))
	response, err := fetchRequest(topic, partition, offset).RequestWith(ctx, leader)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	for _, answer := range response.Topics {
		for i := range answer.Partitions {
			fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
				Topic: r.topic, Partition: partition, Offset: offset, IsolationLevel: kgo.ReadCommitted(),
			}, &answer.Partitions[i], kgo.DefaultDecompressor(), nil)
			if fetched.Err != nil {
				return fetched.Err
			}
			for _, record := range fetched.Records {
				r.records[partition] = append(r.records[partition], fromFranz(record))
			}
			r.next[partition] = next
		}
	}
	if r.next[partition] == offset {
		return fmt.Errorf("partition %d gave nothing at offset %d", partition, offset)
	}
	return nil
}

func fetchRequest(topic kadm.TopicDetail, partition int32, offset int64) *kmsg.FetchRequest {
	const maxBytes, readCommitted = 8 << 20, 1

	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, maxBytes
	t := kmsg.NewFetchRequestTopic()
	t.Topic, t.TopicID, t.Partitions = topic.Topic, topic.ID, []kmsg.FetchRequestTopicPartition{p}
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.IsolationLevel, request.Topics = maxBytes, readCommitted, []kmsg.FetchRequestTopic{t}
	return request
}
