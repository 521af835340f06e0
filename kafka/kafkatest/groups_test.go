package kafkatest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func TestCommitsAreReadAndAwaited(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	topic, group := broker.Topic("orders", 3), broker.Name("billing")
	broker.ProduceTo(topic, 1, kafka.Record{}, kafka.Record{})
	if got := broker.Committed(group, topic, 1).Offset; got != kafkatest.NoOffset {
		t.Errorf("an unknown group is at offset %d", got)
	}

	first := kafkatest.Commit{Offset: 1, Metadata: "note"}
	broker.SetCommit(group, topic, 1, first)
	if got := broker.WaitCommit(group, topic, 1, 1); got != first {
		t.Errorf("commit = %+v, want %+v", got, first)
	}
	if got := broker.Committed(group, topic, 0).Offset; got != kafkatest.NoOffset {
		t.Errorf("an uncommitted partition is at offset %d", got)
	}
	wantTimeout(t, "partition 1 is at offset 1, want 2", func(ctx context.Context) error {
		return broker.Client().WaitCaughtUp(ctx, group, topic)
	})

	broker.SetCommit(group, topic, 1, kafkatest.Commit{Offset: 2})
	broker.WaitCaughtUp(group, topic)
}

func TestCommitMetadataHasKafkasLimit(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	topic, group := broker.Topic("orders", 1), broker.Name("billing")
	broker.SetCommit(group, topic, 0, kafkatest.Commit{Offset: 1, Metadata: strings.Repeat("é", 4096)})

	err := broker.Client().SetCommit(t.Context(), group, topic, 0, kafkatest.Commit{Offset: 2, Metadata: strings.Repeat("x", 4097)})

	if !errors.Is(err, kerr.OffsetMetadataTooLarge) {
		t.Errorf("error = %v, want OFFSET_METADATA_TOO_LARGE", err)
	}
	if got := broker.Committed(group, topic, 0).Offset; got != 1 {
		t.Errorf("offset = %d after a refused commit, want 1", got)
	}
}

func TestMembersOfBothGroupProtocols(t *testing.T) {
	t.Parallel()
	for protocol, options := range map[string][]kgo.Opt{
		"classic": nil,
		"KIP-848": {kgo.ServerSideBalancer()},
	} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.New(t)
			topic, group := broker.Topic("orders", 2), broker.Name("billing")
			if got := broker.Members(group); len(got) != 0 {
				t.Errorf("an unknown group has members %+v", got)
			}
			broker.ProduceValues(topic, "a")

			consumer, err := kgo.NewClient(append(options,
				kgo.SeedBrokers(strings.Split(broker.Cluster().Brokers, ",")...),
				kgo.ClientID("reader"), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic))...)
			if err != nil {
				t.Fatal(err)
			}
			defer consumer.Close()
			if err := consumer.PollFetches(t.Context()).Err(); err != nil {
				t.Fatal(err)
			}

			got := broker.WaitMembers(group, 1)[0]
			if got.ClientID != "reader" || !slices.Equal(got.Partitions[topic], []int32{0, 1}) {
				t.Errorf("member = %+v, want reader with both partitions", got)
			}
			consumer.Close()
			broker.WaitMembers(group, 0)
		})
	}
}
