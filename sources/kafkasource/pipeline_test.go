package kafkasource_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

func TestTheMainJobBillsRetriesAndDeadLetters(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"at least once", "small credit", "exactly once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.New(t)
			orders, invoices, group := broker.TopicWithDLQ("orders", 3), broker.Topic("invoices", 3), broker.Name("billing")
			var records []kafka.Record
			for i := range 1000 {
				records = append(records, kafka.Record{Key: []byte(strconv.Itoa(i % 50)), Value: []byte(strconv.Itoa(i))})
			}
			broker.Produce(orders, append(records, kafka.Record{Value: []byte("{")})...)
			opts := map[string][]kafkasource.Option{
				"small credit": {kafkasource.Credit(120, 1<<20)},
				"exactly once": {kafkasource.ExactlyOnce(broker.Name("tx"))},
			}[mode]

			cluster := broker.Cluster()
			err := kafkasource.New(cluster, group, []string{orders}, append(opts, kafkasource.StopAtEnd())...).
				TryMap(kafka.DecodeJSON[int]).
				Process(func(ctx context.Context, n int) (int, error) {
					if n%100 == 7 || (n%100 == 3 && flow.Attempt(ctx) == 1) {
						return 0, errors.New("declined")
					}
					return n, nil
				}, flow.Workers(8)).
				RetryWithBackoff(retry.Fixed(40*time.Millisecond).Retries(1)).
				To(kafkasink.JSON[int](cluster, invoices)).
				OnErrorResume(kafkasink.DeadLetter(cluster)).
				Run(t.Context(), flow.Logger(slog.New(slog.DiscardHandler)))
			if err != nil {
				t.Fatal(err)
			}

			broker.WaitCaughtUp(group, orders)
			if billed, dead := len(broker.WaitRecords(invoices, 990)), len(broker.WaitRecords(orders+".DLQ", 11)); billed != 990 || dead != 11 {
				t.Errorf("%d billed and %d dead letters, want 990 and 11", billed, dead)
			}
		})
	}
}
