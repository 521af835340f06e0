//go:build volume

package windows_test

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

const manyPartitions = 60

func TestTheClocksOfSixtyPartitionsAreASmallPartOfTheShuffle(t *testing.T) {
	const records = 600_000
	broker := kafkatest.New(t)
	j := newJob(broker, manyPartitions, "tumbling")
	j.By = "country"
	orders := inOrder(records)
	for i := range orders {
		orders[i].Time = opening.Add(time.Duration(i) * 100 * time.Millisecond)
	}
	for chunk := range slices.Chunk(orders, 50_000) {
		produce(broker, j.Input, "invoice", chunk)
	}
	j.start(t)
	broker.WaitMembers(j.Group, 1)

	// As they are written, since the consumer deletes what it has read.
	tail, err := open.Consumer(broker.Cluster(), driver.ConsumerConfig{Log: slog.New(slog.DiscardHandler)})
	testkit.Must(t, err)
	defer tail.Close()
	shuffle, from := stores.ShuffleTopic(j.Group, "tumbling"), map[driver.TopicPartition]driver.Position{}
	for partition := range int32(manyPartitions) {
		from[driver.TopicPartition{Topic: shuffle, Partition: partition}] = driver.LogStart
	}
	tail.Resume(from)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var elements, elementBytes, announced, stored int
	for elements < records {
		testkit.Must(t, ctx.Err())
		batches, err := tail.Poll(100*time.Millisecond, 4096)
		testkit.Must(t, err)
		for _, batch := range batches {
			for _, r := range batch.Records {
				if r.Key == nil {
					announced += bytesOf(r)
				} else {
					elements, elementBytes = elements+1, elementBytes+bytesOf(r)
				}
			}
		}
	}
	broker.WaitRecords(j.Output, 3*16)
	for _, r := range broker.Records(stores.ChangelogTopic(j.Group, "tumbling")) {
		if string(r.Key) == stores.ClockKey {
			stored += bytesOf(r)
		}
	}
	share := 100 * float64(announced+stored) / float64(elementBytes)
	t.Logf("%d bytes of elements; %d of clocks in the shuffle and %d in the changelog, which is %.2f%%", elementBytes, announced, stored, share)
	if announced == 0 || stored == 0 || share >= 5 {
		t.Error("want more than none, and under 5%")
	}
}

// bytesOf counts a record as if it had a batch to itself, unless it is an element.
func bytesOf(r kafka.Record) int {
	const batchHeader = 70
	if r.Key == nil || string(r.Key) == stores.ClockKey {
		return batchHeader + len(r.Key) + len(r.Value)
	}
	return len(r.Key) + len(r.Value)
}

func TestAnIdlePipelineOfSixtyPartitionsTakesLittleOfACore(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this needs Linux")
	}
	const idleAfter, measured = 70 * time.Second, time.Minute
	broker := kafkatest.New(t)
	j := newJob(broker, manyPartitions, "tumbling")
	j.By = "invoice"
	produce(broker, j.Input, "invoice", inOrder(1000))
	c := j.start(t)
	broker.WaitCaughtUp(j.Group, j.Input)
	time.Sleep(idleAfter)
	before := cpuTime(t, c.Pid())
	time.Sleep(measured)
	share := 100 * float64(cpuTime(t, c.Pid())-before) / float64(measured)
	c.kill()
	if t.Logf("%.2f%% of a core", share); share >= 2 {
		t.Error("want under 2%")
	}
}

func cpuTime(t *testing.T, pid int) (sum time.Duration) {
	t.Helper()
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	testkit.Must(t, err)
	_, afterName, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(afterName)[11:13] { // user and system
		ticks, err := strconv.Atoi(field)
		testkit.Must(t, err)
		sum += time.Duration(ticks) * 10 * time.Millisecond
	}
	return sum
}
