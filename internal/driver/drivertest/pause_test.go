package drivertest

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

// A fitfulReader takes part of a batch now and then, and pauses, as a source that is short of credit does.
type fitfulReader struct {
	*reader
	random *rand.Rand
	next   map[driver.TopicPartition]int64
	paused map[driver.TopicPartition]bool
	taken  map[int32][]int64
}

func (r *fitfulReader) take(b driver.Batch) {
	if r.paused[b.TopicPartition] {
		return
	}
	n, pauses := len(b.Records), r.random.IntN(4) == 0
	if pauses && r.random.IntN(2) == 0 {
		n = r.random.IntN(n + 1)
	}
	for _, record := range b.Records[:n] {
		testkit.Equal(r.t, "key", string(record.Key), strconv.Itoa(len(r.taken[b.Partition])))
		r.taken[b.Partition] = append(r.taken[b.Partition], record.Offset)
	}
	if r.next[b.TopicPartition] = b.Next.Offset; n < len(b.Records) {
		r.next[b.TopicPartition] = b.Records[n].Offset
	} else if b.AtEnd {
		r.ends[b.TopicPartition] = b.Next.Offset
	}
	if pauses {
		r.paused[b.TopicPartition] = true
		r.Pause(position(b.TopicPartition, r.next[b.TopicPartition]))
	}
}

func TestPausesWithinAFetchLoseAndRepeatNothing(t *testing.T) {
	const partitions, transactions, each = 3, 4, 150
	Each(t, func(t *testing.T, client Client) {
		broker := kafkatest.New(t)
		topic, want := broker.Topic("t", partitions), map[int32][]int64{}
		for range transactions {
			var records []kafka.Record
			for i := range int32(partitions * each) {
				p := i % partitions
				records = append(records, kafka.Record{Partition: p, Key: []byte(strconv.Itoa(len(want[p]) + int(i/partitions)))})
			}
			for _, r := range broker.ProduceWith(topic, records, kafkatest.CommittedTransaction(), kafkatest.ExplicitPartitions()) {
				want[r.Partition] = append(want[r.Partition], r.Offset)
			}
		}
		for seed := range uint64(4) {
			r := &fitfulReader{
				reader: newReader(t, client.On(broker.Cluster(), "fetch.wait.max.ms=10"), driver.ConsumerConfig{Borrows: seed%2 == 0}),
				random: rand.New(rand.NewPCG(seed, 0)),
				next:   map[driver.TopicPartition]int64{}, paused: map[driver.TopicPartition]bool{}, taken: map[int32][]int64{},
			}
			for p := range int32(partitions) {
				r.paused[driver.TopicPartition{Topic: topic, Partition: p}] = true
			}
			for deadline := time.Now().Add(testkit.Patience); len(r.ends) < partitions && time.Now().Before(deadline); {
				if id := (driver.TopicPartition{Topic: topic, Partition: r.random.Int32N(partitions)}); r.paused[id] {
					r.paused[id] = false
					r.Resume(position(id, r.next[id]))
				}
				batches, err := r.Poll(5*time.Millisecond, 1+r.random.IntN(100))
				testkit.Must(t, err)
				for _, b := range batches {
					r.take(b)
				}
			}
			testkit.Equal(t, "partitions at their ends", len(r.ends), partitions)
			testkit.Equal(t, "offsets", r.taken, want)
		}
	})
}

func TestFranzKeepsTheRestOfAFetchDuringAPauseIfItHasRoom(t *testing.T) {
	t.Parallel()
	const records = 10_000
	server := testbroker.New(t, testbroker.Config{})
	broker := kafkatest.Attach(t, server.Cluster())
	id := first(broker.Topic("t", 1))
	broker.ProduceTo(id.Topic, 0, blanks(records)...)
	var fetchedAgain atomic.Bool
	server.Fake().ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fetch, _ := request.(*kmsg.FetchRequest)
		for _, topic := range fetch.Topics {
			if from := topic.Partitions[0].FetchOffset; from > 0 && from < records {
				fetchedAgain.Store(true)
			}
		}
		return nil, nil, false
	})
	for properties, want := range map[string]bool{"": false, "queued.max.messages.kbytes=1024": true} {
		fetchedAgain.Store(false)
		r := newReader(t, Client(kafka.Franz).On(broker.Cluster(), properties), driver.ConsumerConfig{Borrows: true})
		again := r.pauseWithinABatch(id)
		r.poll() // the client now discards what it has
		testkit.Equal(t, "offsets", r.readTo(id, again, records), span(again, records))
		testkit.Equal(t, "fetched again with "+strconv.Quote(properties), fetchedAgain.Load(), want)
		r.close()
	}
}

func TestPausingTwiceBetweenPollsRepeatsNothing(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		broker := kafkatest.New(t)
		id := first(broker.Topic("t", 1))
		broker.ProduceTo(id.Topic, 0, blanks(100)...)
		r := newReader(t, client.On(broker.Cluster()), driver.ConsumerConfig{})
		again := r.pauseWithinABatch(id)
		r.Resume(position(id, again))
		r.Pause(position(id, again))
		testkit.Equal(t, "offsets", r.readTo(id, again, 100), span(again, 100))
	})
}
