//go:build cgo

package confluent

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/transact"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func TestASessionOnStandbyHearsOfItsOutputs(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	config, err := transact.NewConfig(broker.Cluster(), broker.Name("id"), nil)
	testkit.Must(t, err)
	config.SeldomUsed = true
	s, err := transact.OpenSession(t.Context(), Driver{}, config)
	testkit.Must(t, err)
	defer s.Close()

	output := &driver.Output{Record: kafka.Record{Topic: broker.Topic("t", 1), Value: []byte("v")}}
	for range 2 {
		time.Sleep(2*standbyStatsEvery + catchUpTime) // until the client's poller has stopped too
		testkit.Must(t, s.Write(t.Context(), driver.Transaction{Outputs: []*driver.Output{output}}))
		testkit.Must(t, s.Abort(t.Context()))
	}
}

// A sighting is a log's destination that notes whether a line had its text.
type sighting struct {
	text string
	seen atomic.Bool
}

func (s *sighting) Write(line []byte) (int, error) {
	if strings.Contains(string(line), s.text) {
		s.seen.Store(true)
	}
	return len(line), nil
}

func TestASessionLogsItsErrorsAndOnRequestTheClientsLog(t *testing.T) {
	t.Parallel()
	for debug, text := range map[string]string{"": "Connection refused", "eos": "tag=TXNSTATE"} {
		t.Run("debug="+debug, func(t *testing.T) {
			t.Parallel()
			broker, log := kafkatest.New(t, kafkatest.Restartable()), &sighting{text: text}
			cluster := broker.Cluster()
			if debug != "" {
				cluster.Properties = map[string]string{"debug": debug}
			}
			config, err := transact.NewConfig(cluster, "id", slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})))
			testkit.Must(t, err)
			s, err := transact.OpenSession(t.Context(), Driver{}, config)
			testkit.Must(t, err)
			defer s.Close()
			broker.Stop()
			testkit.Eventually(t, "the log says "+text, log.seen.Load)
		})
	}
}
