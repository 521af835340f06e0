package franz

import (
	"testing"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
)

func TestAPausedPartitionKeepsNoPartOfAFetch(t *testing.T) {
	id, fetch := driver.TopicPartition{Topic: "t"}, []byte("onetwo")
	polled := driver.Batch{TopicPartition: id, Borrowed: true, Records: []kafka.Record{{Offset: 1, Value: fetch[:3]}, {Offset: 2, Value: fetch[3:]}}}
	kept := tailOf(id, 2, []driver.Batch{polled}, nil).batches
	clear(fetch)
	testkit.Equal(t, "value", string(kept[0].Records[0].Value), "two")
}
