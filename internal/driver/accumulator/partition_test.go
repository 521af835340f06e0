package accumulator

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/internal/testkit/property"
	"github.com/eddy/eddy/kafka"
)

// A client stands where a driver does, for one partition that the broker has confirmed a record of.
type client struct {
	*Accumulator
	t    *testing.T
	sent []*Write
}

func newClient(t *testing.T, mode Mode, batchBytes int) *client {
	config := driver.ProducerConfig{Partitions: map[string]int{"t": 1}}
	settings, err := NewSettings(driver.Properties{"partitioner": "murmur2_random", "batch.size": strconv.Itoa(batchBytes)}, config)
	testkit.Must(t, err)
	c := &client{Accumulator: New(settings, config), t: t}
	c.mode = mode
	c.produce(1, 0)
	c.confirm(len(c.take()))
	return c
}

func (c *client) produce(records, valueBytes int) {
	for range records {
		testkit.Must(c.t, c.Produce(c.t.Context(), kafka.Record{Topic: "t", Value: make([]byte, valueBytes)}, func(error) {}))
	}
}

func (c *client) take() (writes []*Write) {
	for _, batch := range c.Take() {
		writes = batch.Writes
	}
	c.sent = append(c.sent, writes...)
	return writes
}

func (c *client) confirm(records int) {
	c.Report(c.sent[:records])
	c.sent = c.sent[records:]
}

// encodedSize returns the size of one batch of the writes, if their times are as far apart as can be.
func encodedSize(writes []*Write) int {
	var batch kmsg.RecordBatch
	for i, w := range writes {
		r := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: math.MinInt64, Value: w.Value}
		body := r.AppendTo(nil)[1:] // without the length, which is zero yet
		batch.Records = append(binary.AppendVarint(batch.Records, int64(len(body))), body...)
	}
	return len(batch.AppendTo(nil))
}

func TestABatchIsNearlyFullAndNeverOverItsLimit(t *testing.T) {
	const limit = 100_000
	for _, mode := range []Mode{OneBatch, Pipelined} {
		for _, valueBytes := range []int{0, 50, 200, 5000} {
			c := newClient(t, mode, limit)
			c.produce(3*limit/2/(valueBytes+21), valueBytes)
			if size := encodedSize(c.take()); size > limit || size < limit*3/4 {
				t.Errorf("in mode %d, values of %d bytes make a batch of %d", mode, valueBytes, size)
			}
		}
	}
}

func TestAPipelinedClientIsGivenMoreAsSoonAsItsBatchHasRoom(t *testing.T) {
	c := newClient(t, Pipelined, 10_000)
	c.produce(15, 900)
	testkit.Equal(t, "at first", len(c.take()), 10)
	testkit.Equal(t, "while the batch is full", len(c.take()), 0)
	c.confirm(5)
	testkit.Equal(t, "whether the driver is woken", !c.wakeAt.IsZero(), true)
	testkit.Equal(t, "once half is confirmed", len(c.take()), 5)
}

func TestAPipelinedClientIsGivenABacklogAtOnce(t *testing.T) {
	c := newClient(t, Pipelined, 10_000)
	c.produce(100, 900)
	testkit.Equal(t, "records", len(c.take()), 100)
}

func TestNothingFollowsWhatAPipelinedClientMayCutIntoAShortBatch(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		const limit, requestHeader = 10_000, 400
		c, mayBeShort := newClient(t, Pipelined, limit), false
		rt.Repeat(map[string]func(*rapid.T){
			"produce": func(rt *rapid.T) {
				c.produce(rapid.IntRange(1, 30).Draw(rt, "records"), rapid.SampledFrom([]int{0, 300, 1500, 1925, 4000}).Draw(rt, "bytes"))
			},
			"confirm": func(rt *rapid.T) {
				c.confirm(rapid.IntRange(0, len(c.sent)).Draw(rt, "records"))
				mayBeShort = mayBeShort && len(c.sent) > 0
			},
			"take": func(rt *rapid.T) {
				writes := c.take()
				taken := len(writes)
				if taken > 1 && encodedSize(writes) > limit {
					largest := slices.MaxFunc(writes, func(a, b *Write) int { return a.size - b.size })
					if size := encodedSize(slices.Repeat([]*Write{largest}, fewRecords)); size+requestHeader > limit {
						rt.Fatalf("a backlog may be cut into short batches, as %d of its records take %d bytes", fewRecords, size)
					}
				}
				if taken > 0 && mayBeShort {
					rt.Fatalf("%d records follow what may end in a short batch", taken)
				}
				mayBeShort = mayBeShort || taken > 0 && (taken < fewRecords || encodedSize(c.sent) > limit)
			},
		})
	})
}
