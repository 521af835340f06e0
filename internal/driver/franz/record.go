package franz

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
)

// copyRecord fills an empty record, and gives it bytes of its own. The client's lie in the
// buffer of a whole fetch, which one waiting record would keep alive.
func copyRecord(to *kafka.Record, from *kgo.Record) {
	to.Topic, to.Partition, to.Offset = from.Topic, from.Partition, from.Offset
	to.Key, to.Value = from.Key, from.Value
	if len(from.Headers) > 0 {
		to.Headers = make([]kafka.Header, len(from.Headers))
		for i, h := range from.Headers {
			to.Headers[i] = kafka.Header(h)
		}
	}
	driver.CopyBytes(to)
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
