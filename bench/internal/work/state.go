package work

import (
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Stateful job keeps state. Its records lie where Java's partitioner puts them, a millisecond
// apart. Each result has a text key, and a decimal number as its value.
type Stateful string

// The stateful jobs.
const (
	// Counting writes its key's count for each record.
	Counting Stateful = "count"
	// Windowing adds up the prices by region and window. A later result replaces an earlier one.
	Windowing Stateful = "window"
	// Joining pairs each even record with the next, which has another key, and writes the sum of their prices.
	Joining Stateful = "join"
)

// The shapes of the stateful jobs.
const (
	Regions    = 1000
	WindowSize = 10 * time.Second
	JoinSpan   = time.Second
	day        = 24 * time.Hour
)

var yesterday = time.Now().Truncate(day).Add(-day)

// Time returns a record's timestamp in a stateful job.
func Time(id int) time.Time { return yesterday.Add(time.Duration(id) * time.Millisecond) }

// WindowKey returns the key of a window's result.
func WindowKey(region int, start time.Time) string {
	return fmt.Sprint(region, "@", start.UnixMilli()%day.Milliseconds())
}

// byKey keeps no state for records that have a key.
var byKey = kgo.StickyKeyPartitioner(nil).ForTopic("")

func (j *Job) hashedPartition(id int) int32 {
	key := fmt.Appendf(nil, keyFormat, j.Key(id))
	return int32(byKey.Partition(&kgo.Record{Key: key}, j.Partitions))
}

// Results returns the last value of each key in a stateful job's output, and how many records that
// has, or 0 if any number will do.
func (j *Job) Results() (last map[string]int, records int) {
	last = map[string]int{}
	for id := range j.Records {
		switch p := j.Purchase(id); j.Stateful {
		case Counting:
			last[p.Customer]++
			records++
		case Windowing:
			last[WindowKey(id%Regions, Time(id).Truncate(WindowSize))] += p.Price
		case Joining:
			last[strconv.Itoa(id/2)] += p.Price
			records += id % 2
		}
	}
	return last, records
}
