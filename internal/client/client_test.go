package client

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"go.uber.org/goleak"

	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

const secret = "correct-horse-battery-staple"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func plus(c kafka.Cluster, properties string) kafka.Cluster {
	c.Properties = maps.Clone(c.Properties)
	maps.Copy(c.Properties, with(properties).Properties)
	return c
}

// poll returns the consumer's next event of type E, serving token requests.
func poll[E ck.Event](t *testing.T, c *Consumer) (none E) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		event := c.Poll(50)
		if wanted, ok := event.(E); ok {
			return wanted
		}
		if _, ok := event.(ck.OAuthBearerTokenRefresh); ok {
			c.RefreshToken()
		}
	}
	t.Fatal("no event came")
	return none
}

func TestRecordsSurviveARoundTrip(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options    []kafkatest.Option
		properties string
	}{
		"shared properties": {properties: "linger.ms=1 compression.codec=lz4 fetch.min.bytes=1 session.timeout.ms=10000"},
		"KIP-848":           {properties: "group.protocol=consumer"},
		"mutual TLS":        {options: []kafkatest.Option{kafkatest.ClientCerts()}},
		"PLAIN":             {options: []kafkatest.Option{kafkatest.SASL("PLAIN")}},
		"SCRAM over TLS":    {options: []kafkatest.Option{kafkatest.TLS(), kafkatest.SASL("SCRAM-SHA-512")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.New(t, c.options...)
			cluster, topic, group := plus(broker.Cluster(), c.properties), broker.Topic("t", 1), broker.Name("g")
			_, err := Inspect(t.Context(), cluster, topic)
			testkit.Must(t, err)
			var logged bytes.Buffer
			log := slog.New(slog.NewTextHandler(&logged, nil))
			p, err := NewProducer(cluster, map[string]string{"go.events.channel.size": "8", "go.delivery.reports": "true"}, log)
			testkit.Must(t, err)
			consumer, err := NewConsumer(cluster, group, nil, log)
			testkit.Must(t, err)
			testkit.Must(t, consumer.Subscribe(topic, nil))
			var m ck.Message
			for i, want := range []kafka.Record{
				{Key: []byte("k"), Value: []byte{0xff}, Headers: []kafka.Header{{Key: "b"}, {Key: "a", Value: []byte{}}, {Key: "b", Value: []byte{0}}}},
				{Key: []byte{}, Value: []byte{}},
				{},
			} {
				want.Topic, want.Offset, want.Group = topic, int64(i), group
				want.Timestamp, want.TimestampType = time.UnixMilli(time.Now().UnixMilli()), kafka.CreateTime
				testkit.Must(t, FillMessage(&m, &topic, ck.PartitionAny, want))
				testkit.Must(t, p.Produce(&m, nil))
				if got := ToRecord(poll[*ck.Message](t, consumer), group); !reflect.DeepEqual(got, want) {
					t.Errorf("got %#v, want %#v", got, want)
				}
			}
			p.Close()
			testkit.Must(t, consumer.Close())
			if strings.Contains(logged.String(), "CONFWARN") {
				t.Errorf("the client warned of its settings:\n%s", &logged)
			}
		})
	}
}

func TestHeaderNameThatWouldBeCutFailsItsRecord(t *testing.T) {
	if err := FillMessage(&ck.Message{}, nil, 0, kafka.Record{Headers: []kafka.Header{{Key: "a\x00b"}}}); Classify(err) != RecordSpecific {
		t.Errorf("got %v", err)
	}
}

func TestEchoedSettingsHoldNoSecret(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.New(t).Cluster()
	for _, properties := range []string{
		"broker.address.family==" + secret,
		"security.protocol=sasl_ssl,sasl.password=" + secret,
		"client.dns.lookup=x=" + strings.Repeat(secret, 9),
		"security.protocol=ssl ssl.key.pem=" + secret,
		"sasl.password:" + secret,
	} {
		p, err := NewProducer(plus(cluster, properties), nil, nil)
		if err == nil {
			p.Close()
		}
		if err == nil || strings.Contains(err.Error(), "horse") {
			t.Errorf("%.30s: got %v", properties, err)
		}
	}
}

type lineWriter chan string

func (w lineWriter) Write(p []byte) (int, error) {
	select {
	case w <- string(p):
	default:
	}
	return len(p), nil
}

func TestClientLogGoesToSlogWithoutSecrets(t *testing.T) {
	t.Parallel()
	lines := make(lineWriter, 1000)
	// The client's dump of its settings does not know this one to be secret.
	p, err := NewProducer(plus(kafkatest.New(t).Cluster(), "debug=conf sasl.kerberos.principal="+secret), nil,
		slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelDebug})))
	testkit.Must(t, err)
	defer p.Close()
	for {
		select {
		case line := <-lines:
			if strings.Contains(line, "sasl.kerberos.principal") {
				if !strings.Contains(line, "= [redacted]") {
					t.Errorf("leak: %s", line)
				}
				return
			}
		case <-time.After(time.Minute):
			t.Fatal("the settings were not logged")
		}
	}
}

func TestFailedTokenCallbackIsTransient(t *testing.T) {
	t.Parallel()
	for want, fetch := range map[string]func(context.Context) (kafka.Token, error){
		"provider down": func(context.Context) (kafka.Token, error) { return kafka.Token{}, errors.New("provider down") },
		"panic: oops":   func(context.Context) (kafka.Token, error) { panic("oops") },
		"unexpired": func(context.Context) (kafka.Token, error) {
			return kafka.Token{Value: secret, Expires: time.Unix(1, 0)}, nil
		},
	} {
		cluster := plus(kafkatest.New(t).Cluster(), "security.protocol=sasl_plaintext")
		cluster.OAuthToken = fetch
		c, err := NewConsumer(cluster, "g", nil, nil)
		testkit.Must(t, err)
		err = c.Explain(poll[ck.Error](t, c))
		testkit.Must(t, c.Close())
		testkit.ErrorSays(t, err, "no OAuth token", want)
		if Classify(err) != Transient {
			t.Errorf("%v is not transient", err)
		}
		_, err = Inspect(t.Context(), cluster)
		testkit.ErrorSays(t, err, "no OAuth token", want)
	}
}

func TestSlowTokenCallbackBlocksNeitherCallerNorClose(t *testing.T) {
	t.Parallel()
	cluster := plus(kafkatest.New(t).Cluster(), "security.protocol=sasl_plaintext")
	called, release := make(chan struct{}, 10), make(chan struct{})
	defer close(release)
	cluster.OAuthToken = func(context.Context) (kafka.Token, error) {
		called <- struct{}{}
		<-release
		return kafka.Token{Value: "late", Expires: time.Now().Add(time.Hour)}, nil
	}
	p, err := NewProducer(cluster, nil, nil)
	testkit.Must(t, err)
	for range 5 {
		p.RefreshToken()
	}
	<-called
	p.Close()
	if len(called) != 0 {
		t.Error("the callback ran concurrently")
	}
}
