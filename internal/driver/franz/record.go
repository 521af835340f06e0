package franz

import (
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eddy/eddy/kafka"
)

// fillRecord fills an empty record, which shares the client's bytes.
func fillRecord(to *kafka.Record, from *kgo.Record) {
	to.Topic, to.Partition, to.Offset = from.Topic, from.Partition, from.Offset
	to.Key, to.Value = from.Key, from.Value
	if len(from.Headers) > 0 {
		to.Headers = make([]kafka.Header, len(from.Headers))
		for i, h := range from.Headers {
			to.Headers[i] = kafka.Header(h)
		}
	}
	if kind := from.Attrs.TimestampType(); kind >= 0 && !from.Timestamp.Equal(noTimestamp) {
		to.Timestamp, to.TimestampType = from.Timestamp, kafka.CreateTime
		if kind == 1 {
			to.TimestampType = kafka.LogAppendTime
		}
	}
}

var noTimestamp = time.UnixMilli(-1)

// setHeaders has a record that is to be produced share the headers' bytes.
func setHeaders(r *kgo.Record, headers []kafka.Header) {
	r.Headers = slices.Grow(r.Headers, len(headers))
	for _, h := range headers {
		r.Headers = append(r.Headers, kgo.RecordHeader(h))
	}
}

// touchKeys brings them into the cache. Here the misses overlap, where hashing would wait out each.
func touchKeys(records []kafka.Record) {
	var sum byte
	for i := range records {
		if key := records[i].Key; len(key) > 0 {
			sum += key[0]
		}
	}
	runtime.KeepAlive(sum)
}
