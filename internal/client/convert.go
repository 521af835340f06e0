package client

import (
	"errors"
	"strings"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/kafka"
)

var errHeaderName = errors.New("kafka: a header name has a NUL byte, where the client would cut it short; remove the byte")

// ToRecord returns a consumed message as a record that shares its bytes. It
// allocates only the header list, if there is one.
func ToRecord(m *ck.Message, group string) kafka.Record {
	r := kafka.Record{
		Partition: m.TopicPartition.Partition,
		Offset:    int64(m.TopicPartition.Offset),
		Key:       m.Key,
		Value:     m.Value,
		Timestamp: m.Timestamp,
		Group:     group,
	}
	if m.TopicPartition.Topic != nil {
		r.Topic = *m.TopicPartition.Topic
	}
	switch m.TimestampType {
	case ck.TimestampCreateTime:
		r.TimestampType = kafka.CreateTime
	case ck.TimestampLogAppendTime:
		r.TimestampType = kafka.LogAppendTime
	default:
		r.TimestampType = kafka.NoTimestampType
	}
	if len(m.Headers) > 0 {
		r.Headers = make([]kafka.Header, len(m.Headers))
		for i, h := range m.Headers {
			r.Headers[i] = kafka.Header(h)
		}
	}
	return r
}

// FillMessage overwrites m with r's key, value, headers and timestamp, bound
// for the given topic and partition (or ck.PartitionAny). It reuses m's header
// list; Produce copies what it needs, so one m can serve many records. Its only
// error is [RecordSpecific], for a header name that the client cannot send.
func FillMessage(m *ck.Message, topic *string, partition int32, r kafka.Record) error {
	headers := m.Headers[:0]
	for _, h := range r.Headers {
		if strings.ContainsRune(h.Key, 0) {
			return errHeaderName
		}
		headers = append(headers, ck.Header(h))
	}
	*m = ck.Message{
		TopicPartition: ck.TopicPartition{Topic: topic, Partition: partition},
		Key:            r.Key,
		Value:          r.Value,
		Headers:        headers,
		Timestamp:      r.Timestamp,
	}
	return nil
}
