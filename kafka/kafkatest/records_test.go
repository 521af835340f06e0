package kafkatest_test

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func values(records []kafka.Record) string {
	all := make([]string, len(records))
	for i, record := range records {
		all[i] = string(record.Value)
	}
	return strings.Join(all, " ")
}

func wantValues(t *testing.T, records []kafka.Record, want string) {
	t.Helper()
	if got := values(records); got != want {
		t.Errorf("values = %q, want %q", got, want)
	}
}

// wantTimeout gives wait more and more time, until it has seen the broker's answer before its context ends.
func wantTimeout(t *testing.T, text string, wait func(context.Context) error) {
	t.Helper()
	var err error
	for limit := 100 * time.Millisecond; limit < 30*time.Second; limit *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		err = wait(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("error = %v, want a timeout", err)
		}
		if strings.Contains(err.Error(), text) {
			return
		}
	}
	testkit.ErrorSays(t, err, text)
}

func TestRecordsComeBackAsWritten(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.New(t)
			topic := broker.Topic("shapes", 2)
			at := time.UnixMilli(time.Now().Add(-time.Minute).UnixMilli())
			want := []kafka.Record{
				{Topic: topic, Timestamp: at},
				{Topic: topic, Offset: 1, Key: []byte{}, Value: []byte{}, Timestamp: at.Add(time.Second)},
				{
					Topic: topic, Partition: 1, Key: []byte{0xff, 0}, Value: bytes.Repeat([]byte("eddy"), 500), Timestamp: at,
					Headers: []kafka.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Key: "b", Value: []byte("c")}},
				},
			}
			for i := range want {
				want[i].TimestampType = kafka.CreateTime
			}

			written := broker.ProduceWith(topic, want, kafkatest.ExplicitPartitions(), kafkatest.Compression(codec))

			for name, got := range map[string][]kafka.Record{"written": written, "read": broker.Records(topic)} {
				if !reflect.DeepEqual(got, want) {
					t.Errorf("%s %#v, want %#v", name, got, want)
				}
			}
			if got := broker.EndOffsets(topic); !slices.Equal(got, []int64{2, 1}) {
				t.Errorf("end offsets = %v, want [2 1]", got)
			}
		})
	}
}

func TestKeysGoWhereJavaPutsThem(t *testing.T) {
	t.Parallel()
	const partitions = 7
	broker := kafkatest.New(t)
	topic := broker.Topic("keyed", partitions)
	// The murmur2 hashes are from Apache Kafka's UtilsTest.
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107} {
		got := broker.Produce(topic, kafka.Record{Key: []byte(key)})[0].Partition
		if want := (hash & 0x7fffffff) % partitions; got != want {
			t.Errorf("key %q went to partition %d, want %d", key, got, want)
		}
	}
}

func TestReadingSkipsAbortedRecordsAndEnds(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	topic := broker.Topic("transactions", 1)
	wantValues(t, broker.Records(topic), "")

	broker.ProduceWith(topic, []kafka.Record{{Value: []byte("kept")}}, kafkatest.CommittedTransaction())
	broker.ProduceWith(topic, []kafka.Record{{Value: []byte("dropped")}}, kafkatest.AbortedTransaction())

	wantValues(t, broker.Records(topic), "kept")
	if got := broker.EndOffsets(topic)[0]; got != 4 {
		t.Errorf("end offset = %d, want 4: two records and two markers", got)
	}
}

func TestReadingSpansFetches(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	topic := broker.Topic("large", 1, kafkatest.TopicConfig("max.message.bytes", "4000000"))
	broker.Produce(topic, slices.Repeat([]kafka.Record{{Value: make([]byte, 3_000_000)}}, 4)...)

	if got := len(broker.Records(topic)); got != 4 {
		t.Errorf("read %d records, want 4", got)
	}
}

func TestWaitRecordsWaitsForTopicAndRecords(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	topic := broker.Name("late")
	found := make(chan []kafka.Record, 1)
	go func() {
		records, _ := broker.Client().WaitRecords(t.Context(), topic, 2)
		found <- records
	}()

	broker.CreateTopic(topic, 2)
	broker.ProduceTo(topic, 1, kafka.Record{Value: []byte("b")})
	wantTimeout(t, "found 1", func(ctx context.Context) error {
		_, err := broker.Client().WaitRecords(ctx, topic, 2)
		return err
	})
	broker.ProduceTo(topic, 0, kafka.Record{Value: []byte("a")})

	wantValues(t, <-found, "a b")
}

func TestDeadLetterTopicMatchesItsOrigin(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	topic := broker.TopicWithDLQ("orders", 3)

	if got := len(broker.EndOffsets(topic + ".DLQ")); got != 3 {
		t.Errorf("%d partitions, want 3", got)
	}
	if other := broker.Topic("orders", 1); other == topic {
		t.Errorf("two topics are named %q", topic)
	}
}

func TestDeleteTopicWaitsUntilTheBrokerHasLearnedOfIt(t *testing.T) {
	t.Parallel()
	server := testbroker.New(t, testbroker.Config{})
	broker, fake := kafkatest.Attach(t, server.Cluster()), server.Fake()
	topic := broker.Topic("orders", 1)
	// This answer is what a second deletion gets, and it leaves the topic listed.
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteTopics}, Err: kerr.UnknownTopicOrPartition})
	looks := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Observe: true, Count: -1})

	ctx, returned := context.WithCancel(t.Context())
	var err error
	go func() {
		defer returned()
		err = broker.Client().DeleteTopic(ctx, topic)
	}()
	if looks.Wait(ctx, 10) != nil {
		t.Fatalf("it returned %v while the topic was listed", err)
	}
	if err := fake.DeleteTopic(topic); err != nil {
		t.Fatal(err)
	}
	if <-ctx.Done(); err != nil {
		t.Fatal(err)
	}
}

func TestMistakesAreRefusedWithoutWaiting(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	client, ctx := broker.Client(), t.Context()
	small := broker.Topic("small", 1, kafkatest.TopicConfig("max.message.bytes", "1000"))
	gone := broker.Topic("gone", 1)
	broker.DeleteTopic(gone)
	missing := broker.Name("missing")
	want := func(what string, got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Errorf("%s: %v, want %v", what, got, want)
		}
	}

	_, err := client.Records(ctx, missing)
	want("reading a missing topic", err, kerr.UnknownTopicOrPartition)
	_, err = client.EndOffsets(ctx, missing)
	want("offsets of a missing topic", err, kerr.UnknownTopicOrPartition)
	_, err = client.Produce(ctx, missing, []kafka.Record{{}})
	want("writing a missing topic", err, kerr.UnknownTopicOrPartition)
	_, err = client.Produce(ctx, small, []kafka.Record{{Value: make([]byte, 2000)}})
	want("writing too much", err, kerr.MessageTooLarge)
	want("creating a topic twice", client.CreateTopic(ctx, small, 1), kerr.TopicAlreadyExists)
	want("deleting a topic twice", client.DeleteTopic(ctx, gone), nil)
	for _, name := range []string{"two words", "..", strings.Repeat("a", 250)} {
		want("creating "+name, client.CreateTopic(ctx, name, 1), kerr.InvalidTopicException)
	}
	_, err = client.Produce(ctx, small, nil, kafkatest.Compression("zip"))
	testkit.ErrorSays(t, err, `unknown codec "zip"`)
}

func TestRecordsReadsOnIfTheLogIsTrimmedMeanwhile(t *testing.T) {
	t.Parallel()
	server := testbroker.New(t, testbroker.Config{})
	broker, fake := kafkatest.Attach(t, server.Cluster()), server.Fake()
	topic := broker.Topic("t", 1)
	broker.ProduceValues(topic, "a", "b", "c")
	client, err := kgo.NewClient(kgo.SeedBrokers(server.Cluster().Brokers))
	testkit.Must(t, err)
	defer client.Close()

	fake.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.DropControl()
		fake.SleepControl(func() {
			var before kadm.Offsets
			before.AddOffset(topic, 0, 2, -1)
			if _, err := kadm.NewClient(client).DeleteRecords(t.Context(), before); err != nil {
				t.Error(err)
			}
		})
		return nil, nil, false
	})
	if got := values(broker.Records(topic)); got != "c" {
		t.Errorf("got %q, want what is left", got)
	}
}
