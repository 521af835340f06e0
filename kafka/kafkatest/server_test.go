package kafkatest_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func TestSecuredBrokersAdmitOnlyTheirLogin(t *testing.T) {
	t.Parallel()
	wrongPassword := map[string]string{"sasl.password": "wrong"}
	for name, test := range map[string]struct {
		options []kafkatest.Option
		spoil   map[string]string
	}{
		"TLS":           {[]kafkatest.Option{kafkatest.TLS()}, map[string]string{"ssl.ca.pem": ""}},
		"client certs":  {[]kafkatest.Option{kafkatest.ClientCerts()}, map[string]string{"ssl.certificate.pem": ""}},
		"PLAIN":         {[]kafkatest.Option{kafkatest.SASL("PLAIN")}, wrongPassword},
		"SCRAM":         {[]kafkatest.Option{kafkatest.SASL("SCRAM-SHA-256")}, wrongPassword},
		"SCRAM and TLS": {[]kafkatest.Option{kafkatest.SASL("SCRAM-SHA-512"), kafkatest.TLS()}, wrongPassword},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.New(t, test.options...)
			topic := broker.Topic("secured", 1)
			broker.ProduceValues(topic, "a")

			spoiled := broker.Cluster()
			maps.Copy(spoiled.Properties, test.spoil)
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			if _, err := kafkatest.Attach(t, spoiled).Client().EndOffsets(ctx, topic); err == nil {
				t.Errorf("admitted with %v", test.spoil)
			}
			wantValues(t, kafkatest.Attach(t, broker.Cluster()).Records(topic), "a")
		})
	}
}

func TestRestartKeepsPortsRecordsAndCommits(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t, kafkatest.Restartable(), kafkatest.Brokers(3))
	topic, group := broker.Topic("orders", 6), broker.Name("billing")
	for partition := range int32(6) {
		broker.ProduceTo(topic, partition, kafka.Record{Value: []byte{'a' + byte(partition)}})
	}
	commit := kafkatest.Commit{Offset: 1, Metadata: "note"}
	broker.SetCommit(group, topic, 0, commit)
	addresses := strings.Split(broker.Cluster().Brokers, ",")
	if len(addresses) != 3 {
		t.Fatalf("brokers = %q, want 3", addresses)
	}

	broker.Stop()
	for _, address := range addresses {
		if _, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dialing a stopped broker: %v, want a refusal", err)
		}
	}
	broker.Restart()

	broker.ProduceTo(topic, 5, kafka.Record{Value: []byte("g")})
	wantValues(t, broker.Records(topic), "a b c d e f g")
	if got := broker.Committed(group, topic, 0); got != commit {
		t.Errorf("commit = %+v, want %+v", got, commit)
	}
	commit.Metadata = strings.Repeat("x", 4097)
	testkit.ErrorSays(t, broker.Client().SetCommit(t.Context(), group, topic, 0, commit), "OFFSET_METADATA_TOO_LARGE")
}

func TestServerRefusesToLoseItsData(t *testing.T) {
	t.Parallel()
	server, err := kafkatest.Start()
	if err != nil {
		t.Fatal(err)
	}
	testkit.ErrorSays(t, server.Stop(), "Restartable")
	testkit.ErrorSays(t, server.Restart(), "Restartable")
	if err := errors.Join(server.Close(), server.Close()); err != nil {
		t.Error(err)
	}
	testkit.ErrorSays(t, server.Restart(), "closed")
}

func TestBadOptionsFailTheStart(t *testing.T) {
	t.Parallel()
	_, err := kafkatest.Start(kafkatest.SASL("GSSAPI"))
	testkit.ErrorSays(t, err, `unknown SASL mechanism "GSSAPI"`)
	_, err = kafkatest.Start(kafkatest.Brokers(-1))
	testkit.ErrorSays(t, err, "at least one")
}

func TestDialNamesTheBadProperty(t *testing.T) {
	t.Parallel()
	_, err := kafkatest.Dial(kafka.Cluster{})
	testkit.ErrorSays(t, err, "Brokers")

	cluster := kafkatest.New(t).Cluster()
	for want, properties := range map[string]map[string]string{
		"security.protocol":   {"security.protocol": "tls"},
		"sasl.mechanism":      {"security.protocol": "SASL_PLAINTEXT"},
		"ssl.ca.pem":          {"security.protocol": "ssl", "ssl.ca.pem": "ca.pem"},
		"ssl.certificate.pem": {"security.protocol": "ssl", "ssl.certificate.pem": "client.pem"},
	} {
		cluster.Properties = properties
		_, err := kafkatest.Dial(cluster)
		testkit.ErrorSays(t, err, want)
	}
}

func TestEnvironmentChoosesTheBroker(t *testing.T) {
	shared := kafkatest.New(t, kafkatest.Brokers(1))
	address := shared.Cluster().Brokers
	t.Setenv("EDDY_TEST_BROKERS", address)
	t.Setenv("EDDY_TEST_BROKERS_SSL", "")

	var topic string
	t.Run("plain", func(t *testing.T) {
		topic = kafkatest.New(t).Topic("orders", 2)
		if got := len(shared.EndOffsets(topic)); got != 2 {
			t.Errorf("the shared broker sees %d partitions, want 2", got)
		}
	})
	shared.CreateTopic(topic, 1) // fails unless the subtest deleted its own

	for name, option := range map[string]kafkatest.Option{
		"Restartable": kafkatest.Restartable(), "Brokers": kafkatest.Brokers(1), "TLS": kafkatest.TLS(),
	} {
		if kafkatest.New(t, option).Cluster().Brokers == address {
			t.Errorf("%s used the shared broker", name)
		}
	}
}
