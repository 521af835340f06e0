package accumulator

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
)

func TestAFirstWriteWaitsForALookUpOnlyIfItsTopicsCountIsOldOrUnknown(t *testing.T) {
	for name, c := range map[string]struct {
		topic   string
		after   time.Duration
		batches int
	}{"fresh": {"known", time.Second, 1}, "old": {"known", 3 * time.Second, 0}, "unknown": {"other", 0, 0}} {
		synctest.Test(t, func(t *testing.T) {
			config := driver.ProducerConfig{Partitions: map[string]int{"known": 3}}
			settings, err := NewSettings(driver.Properties{"partitioner": "murmur2_random"}, config)
			testkit.Must(t, err)
			a := New(settings, config)
			time.Sleep(c.after)
			testkit.Must(t, a.Produce(t.Context(), kafka.Record{Topic: c.topic, Partition: driver.AnyPartition}, func(error) {}))
			testkit.Equal(t, name+": batches", len(a.Take()), c.batches)
			testkit.Equal(t, name+": look-ups asked for", len(a.refreshes), 1)
		})
	}
}
