//go:build cgo

package confluent

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/redact"
	"github.com/eddy/eddy/kafka"
)

// Driver implements [driver.Driver].
type Driver struct{}

// abandonAfter bounds the wait for something that cannot be interrupted.
const abandonAfter = time.Second

// configOf returns the properties over the defaults that only this client needs.
func configOf(properties driver.Properties, defaults ck.ConfigMap) ck.ConfigMap {
	for name, value := range properties {
		defaults[name] = value
	}
	return defaults
}

// A consumerHandle is the client's consumer. Whoever polls it calls refreshToken for each
// ck.OAuthBearerTokenRefresh, and closes it.
type consumerHandle struct {
	client *ck.Consumer
	*support
}

func openConsumer(c kafka.Cluster, config ck.ConfigMap, log *slog.Logger) (*consumerHandle, error) {
	client, s, err := open(c, config, log, ck.NewConsumer)
	if err != nil {
		return nil, err
	}
	return &consumerHandle{client, s}, nil
}

// close leaves the group, and runs the rebalance callback.
func (h *consumerHandle) close() error {
	defer h.stopLog()
	h.stopTokens()
	return h.explain(h.client.Close())
}

// A producerHandle is the client's producer. Someone must drain its Events until it is closed, but
// for a [standby], and call refreshToken for each ck.OAuthBearerTokenRefresh.
type producerHandle struct {
	client *ck.Producer
	*support
}

func openProducer(c kafka.Cluster, config ck.ConfigMap, log *slog.Logger) (*producerHandle, error) {
	client, s, err := open(c, config, log, ck.NewProducer)
	if err != nil {
		return nil, err
	}
	return &producerHandle{client, s}, nil
}

// close drops queued records without a report, and closes Events.
func (h *producerHandle) close() {
	h.stopTokens()
	h.client.Close()
	h.stopLog()
}

// open does not wait for a broker. A nil log discards the client's log.
func open[H tokenTaker](c kafka.Cluster, config ck.ConfigMap, log *slog.Logger, create func(*ck.ConfigMap) (H, error)) (H, *support, error) {
	s := &support{secrets: redact.NewScrubber(c.Properties), logs: make(chan ck.LogEvent, 64)}
	s.oidc = strings.EqualFold(c.Properties["sasl.oauthbearer.method"], "oidc")
	if log != nil {
		config["go.logs.channel.enable"], config["go.logs.channel"] = true, s.logs
	} else {
		// This spares a thread that polls the log ten times a second. No level silences the line
		// about a fatal error, so that goes to a queue which no one reads, and not to stderr.
		config["log_level"], config["log.queue"] = 0, true
		delete(config, "debug") // it raises the level
	}
	handle, err := create(&config)
	if err != nil {
		return handle, nil, fmt.Errorf("kafka: the client refused its settings: %s; correct Cluster.Properties, which takes librdkafka's names and values",
			s.secrets.Scrub(err.Error()))
	}
	s.startLog(log)
	if c.OAuthToken != nil {
		s.tokens = startTokenFeed(c.OAuthToken, handle)
	}
	return handle, s, nil
}

// support is what runs beside one client: its log and its OAuth tokens.
type support struct {
	secrets *redact.Scrubber
	logs    chan ck.LogEvent
	tokens  *tokenFeed // nil without a callback
	// oidc is set if the client fetches tokens itself, out of eddy's sight.
	oidc bool
	// brief is set if the client ends before its first token could run out.
	brief bool
	// stopLog returns once the log is written out. Call it after the client has
	// closed, and so sends no more.
	stopLog func()
}

func (s *support) startLog(log *slog.Logger) {
	var writer sync.WaitGroup
	writer.Go(func() {
		ctx := context.Background()
		for e := range s.logs {
			if level := logLevel(e); log.Enabled(ctx, level) {
				log.Log(ctx, level, "kafka client", "client", e.Name, "tag", e.Tag, "detail", s.secrets.Scrub(e.Message))
			}
		}
	})
	s.stopLog = sync.OnceFunc(func() {
		close(s.logs)
		writer.Wait()
	})
}

// refreshToken answers a ck.OAuthBearerTokenRefresh event from the cluster's callback, in the
// background. A failure comes back as an error event, and the client asks again about 10 s later.
func (s *support) refreshToken() {
	if s.tokens != nil {
		s.tokens.request()
	}
}

// tokenMayBeStale reports whether a refused login may be down to the token's age.
func (s *support) tokenMayBeStale() bool {
	return !s.brief && (s.oidc || s.tokens != nil && !s.tokens.isFresh())
}

func (s *support) stopTokens() {
	if s.tokens != nil {
		s.tokens.stop()
	}
}

// routine holds, by tag, a phrase of each alarm that asks nothing of the user.
var routine = map[string]string{
	// The producer chooses this property, and carries on after the halt that it causes.
	"CONFWARN": "enable.gapless.guarantee is experimental",
	"FATAL":    "unable to satisfy gap-less guarantee",
	// A cluster's first producer waits a moment for its id.
	"GETPID": "Coordinator load in progress",
}

// logLevel maps a syslog level. librdkafka logs each lost connection as an
// error, though it reconnects by itself; here that is a warning.
func logLevel(e ck.LogEvent) slog.Level {
	if phrase, ok := routine[e.Tag]; ok && strings.Contains(e.Message, phrase) {
		return slog.LevelDebug
	}
	switch syslog := e.Level; {
	case syslog <= 2:
		return slog.LevelError
	case syslog <= 4:
		return slog.LevelWarn
	case syslog == 5:
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}

// closeBriefly does not wait long for a client to close, since that waits for a DNS look-up
// in progress, however long it takes.
func closeBriefly(closeClient func()) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		closeClient()
	}()
	awaitBriefly(closed)
}

func awaitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(abandonAfter):
	}
}
