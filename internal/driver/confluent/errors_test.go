//go:build cgo

package confluent

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/redact"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func TestClassify(t *testing.T) {
	s := support{secrets: redact.NewScrubber(map[string]string{"sasl.username": "error"})}
	for want, errs := range map[driver.Class][]ck.Error{
		driver.RecordSpecific: {ck.NewError(ck.ErrMsgSizeTooLarge, "", false), ck.NewError(ck.ErrInvalidRecord, "", false)},
		driver.Fatal: {
			ck.NewError(ck.ErrTopicAuthorizationFailed, "", false), ck.NewError(ck.ErrOutOfOrderSequenceNumber, "", true),
			ck.NewError(ck.ErrAuthentication, "SASL authentication error: Authentication failed", false),
		},
		driver.Transient: {
			ck.NewError(ck.ErrAllBrokersDown, "", false), ck.NewError(ck.ErrUnknownTopicOrPart, "", false), ck.NewError(ck.ErrQueueFull, "", false),
			ck.NewError(ck.ErrAuthentication, "SaslAuthenticateRequest failed: Local: Broker transport failure", false),
		},
	} {
		for _, e := range errs {
			if got := driver.Classify(fmt.Errorf("write: %w", s.explain(e))); got != want {
				t.Errorf("%v: got class %d, want %d", e, got, want)
			}
		}
	}
}

func TestTheClientsLogGoesToSlogWithoutSecrets(t *testing.T) {
	// The client's dump of its settings does not know this one to be secret.
	cluster := kafkatest.New(t).Cluster()
	cluster.Properties["debug"], cluster.Properties["sasl.kerberos.principal"] = "conf", "correct-horse"
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	testkit.Must(t, err)
	defer file.Close()
	consumer, err := Driver{}.NewConsumer(cluster, driver.ConsumerConfig{Log: slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	testkit.Must(t, err)
	// Closing drops what the client has yet to hand over.
	var logged []byte
	testkit.Eventually(t, "the setting is logged", func() bool {
		logged, _ = os.ReadFile(file.Name())
		return strings.Contains(string(logged), "sasl.kerberos.principal")
	})
	testkit.Must(t, consumer.Close())
	testkit.Says(t, string(logged), "sasl.kerberos.principal = [redacted]")
}

func TestAClientWithoutALoggerWritesNothingToStderr(t *testing.T) {
	const variable = "EDDY_TEST_SILENT_CLIENT"
	if os.Getenv(variable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		var stderr strings.Builder
		child.Env, child.Stderr = append(os.Environ(), variable+"=1"), &stderr
		testkit.Must(t, child.Run())
		testkit.Equal(t, "stderr", stderr.String(), "")
		return
	}
	cluster := kafkatest.New(t).Cluster()
	cluster.Properties["debug"], cluster.Properties["log_level"] = "all", "7"
	consumer, err := Driver{}.NewConsumer(cluster, driver.ConsumerConfig{})
	testkit.Must(t, err)
	_, err = consumer.Admin().ClusterID(t.Context())
	testkit.Must(t, errors.Join(err, consumer.Close()))

	// No log level silences a fatal error.
	producer, err := openProducer(cluster, ck.ConfigMap{"bootstrap.servers": cluster.Brokers, "enable.idempotence": true}, nil)
	testkit.Must(t, err)
	producer.client.TestFatalError(ck.ErrOutOfOrderSequenceNumber, "fatal")
	producer.close()
}
