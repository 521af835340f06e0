package drivertest

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func TestRecordsAreReadAsTheyWereWritten(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		for name, options := range map[string][]kafkatest.Option{
			"plaintext":      nil,
			"mutual TLS":     {kafkatest.ClientCerts()},
			"PLAIN":          {kafkatest.SASL("PLAIN")},
			"SCRAM over TLS": {kafkatest.TLS(), kafkatest.SASL("SCRAM-SHA-512")},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				broker := kafkatest.New(t, options...)
				topic, stamp := broker.Topic("t", 1), time.UnixMilli(time.Now().UnixMilli())
				var want []kafka.Record
				for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
					records := []kafka.Record{
						{Key: []byte("k"), Value: []byte{0xff}, Headers: []kafka.Header{{Key: "b"}, {Key: "a", Value: []byte{}}, {Key: "b", Value: []byte{0}}}},
						{Key: []byte{}, Value: []byte{}},
						{},
					}
					for i := range records {
						r := &records[i]
						r.Topic, r.Offset, r.Timestamp, r.TimestampType = topic, int64(len(want)+i), stamp, kafka.CreateTime
					}
					broker.ProduceWith(topic, records, kafkatest.Compression(codec))
					want = append(want, records...)
				}

				var logged bytes.Buffer
				cluster := client.On(broker.Cluster(), "linger.ms=1 compression.codec=lz4 fetch.min.bytes=1")
				r := newReader(t, cluster, driver.ConsumerConfig{Log: slog.New(slog.NewTextHandler(&logged, nil))})
				r.readTo(first(topic), driver.Unknown, int64(len(want)))
				r.close()
				testkit.Equal(t, "records", r.records, want)
				if strings.Contains(logged.String(), "CONFWARN") {
					t.Errorf("the client warned of its settings:\n%s", &logged)
				}
			})
		}
	})
}

func TestResumeGoesWhereItIsToldWhateverWasPolled(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		broker := kafkatest.New(t)
		id := first(broker.Topic("t", 1))
		broker.ProduceTo(id.Topic, 0, blanks(100)...)
		r := newReader(t, client.On(broker.Cluster()), driver.ConsumerConfig{})
		testkit.Equal(t, "from the middle", r.readTo(id, 40, 100), span(40, 100))
		testkit.Equal(t, "backwards", r.readTo(id, 10, 100), span(10, 100))
		testkit.Equal(t, "at the end", r.readTo(id, 100, 100), nil)
		testkit.Equal(t, "beyond the end", r.readTo(id, 1000, 100), span(0, 100))

		again := r.pauseWithinABatch(id)
		testkit.Equal(t, "from within the last batch", r.readTo(id, again, 100), span(again, 100))
	})
}

func TestAPauseHoldsBackOnlyItsPartition(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		broker := kafkatest.New(t)
		paused := first(broker.Topic("t", 2))
		other := driver.TopicPartition{Topic: paused.Topic, Partition: 1}
		r := newReader(t, client.On(broker.Cluster()), driver.ConsumerConfig{})
		r.readTo(paused, driver.Unknown, 0)
		r.Pause(position(paused, 0))
		broker.ProduceTo(paused.Topic, 0, blanks(5)...)
		broker.ProduceTo(paused.Topic, 1, blanks(3)...)
		testkit.Equal(t, "the other's", r.readTo(other, 0, 3), span(0, 3))
		testkit.Equal(t, "after the pause", r.readTo(paused, 0, 5), span(0, 5))
	})
}

func TestTheEndLiesBehindMarkersAndAbortedRecords(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		broker := kafkatest.New(t)
		id := first(broker.Topic("t", 1))
		broker.ProduceWith(id.Topic, blanks(2), kafkatest.CommittedTransaction())
		broker.ProduceWith(id.Topic, blanks(3), kafkatest.AbortedTransaction())
		r := newReader(t, client.On(broker.Cluster(), "isolation.level=read_uncommitted"), driver.ConsumerConfig{})
		testkit.Equal(t, "offsets", r.readTo(id, driver.Unknown, 7), span(0, 2))
	})
}

func TestARecreatedTopicIsReadOnceItIsForgotten(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		broker := kafkatest.New(t)
		id := first(broker.Topic("t", 1))
		broker.ProduceTo(id.Topic, 0, blanks(5)...)
		r := newReader(t, client.On(broker.Cluster(), "topic.metadata.refresh.interval.ms=200"), driver.ConsumerConfig{})
		r.readTo(id, 0, 5)
		r.Pause(position(id, 5))
		broker.DeleteTopic(id.Topic)
		broker.CreateTopic(id.Topic, 1)
		broker.ProduceTo(id.Topic, 0, blanks(8)...)
		r.Forget(id.Topic)
		testkit.Equal(t, "offsets", r.readTo(id, driver.Unknown, 8), span(0, 8))
	})
}

func TestAPositionOutsideTheLogCanBeAnError(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		broker := kafkatest.New(t)
		id := first(broker.Topic("t", 1))
		r := newReader(t, client.On(broker.Cluster(), "auto.offset.reset=error"), driver.ConsumerConfig{Group: broker.Name("g")}).join(id.Topic, nil)
		r.until("joined", func() bool { return r.owned[id] })
		r.Resume(position(id, 9))
		r.until("failed", func() bool { return len(r.errs) > 0 })
		if err := r.errs[0]; !driver.HasCode(err, driver.OutsideLog) {
			t.Errorf("got %v", err)
		}
	})
}
