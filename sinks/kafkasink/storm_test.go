package kafkasink_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sinks/kafkasink"
)

func TestThroughRandomFaultsNothingIsLostAndEachKeyEndsWithItsLatest(t *testing.T) {
	t.Parallel()
	faults := []*kerr.Error{
		kerr.NotEnoughReplicas, kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.KafkaStorageError,
		kerr.UnknownServerError, kerr.InvalidRecord, kerr.MessageTooLarge,
	}
	const seeds, partitions, total, faultEvery = 4, 4, 400, 80
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			b := newFaulty(t, testbroker.Config{Brokers: 2})
			topic, c := b.Topic("out", partitions), b.Cluster()
			c.Properties["batch.num.messages"] = strconv.Itoa(1 + random.IntN(8))
			c.Properties["queue.buffering.max.messages"], c.Properties["retry.backoff.ms"] = "40", "10"
			for partition := range int32(partitions) {
				b.ProduceTo(topic, partition, kafka.Record{}) // an empty partition is stricter about sequences
			}
			records := numbered(total, 0)
			for i := range records {
				records[i].Key = fmt.Append(nil, random.IntN(12))
			}

			var failed collector
			sent := 0
			confirmed, err := flow.Of(records...).
				To(kafkasink.New(c, topic, kafkasink.Key(func(r kafka.Record) []byte {
					if sent%faultEvery == 0 {
						b.refuse(topic, faults[random.IntN(len(faults))], 1+random.IntN(2))
					}
					sent++
					return r.Key
				}))).
				OnErrorResume(&failed).Collect(t.Context(), quiet)
			if err != nil {
				t.Fatal(err)
			}

			wantEqual(t, "confirmed or failed", sortedLabels(append(failed.inputs(), confirmed...)), sortedLabels(records))
			written := slices.DeleteFunc(b.Records(topic), func(r kafka.Record) bool { return r.Key == nil })
			wantEqual(t, "written", slices.Compact(sortedLabels(written)), sortedLabels(confirmed))
			refused := labels(failed.inputs())
			records = slices.DeleteFunc(records, func(r kafka.Record) bool { return slices.Contains(refused, string(r.Value)) })
			if got, want := lastByKey(written), lastByKey(records); !maps.Equal(got, want) {
				t.Errorf("the keys end with %v, want %v", got, want)
			}
		})
	}
}

func sortedLabels(records []kafka.Record) []string {
	return slices.Sorted(slices.Values(labels(records)))
}

func lastByKey(records []kafka.Record) map[string]string {
	last := map[string]string{}
	for _, r := range records {
		last[string(r.Key)] = string(r.Value)
	}
	return last
}
