//go:build cgo

package confluent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
)

// WithAdmin implements [driver.Driver].
func (Driver) WithAdmin(ctx context.Context, c kafka.Cluster, timeout time.Duration, f func(context.Context, driver.Admin) error) error {
	calls, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := connect(c, cancel)
	if err != nil {
		return err
	}
	defer conn.close()
	bystander := bystander{cluster: c}
	defer bystander.close()

	err = f(calls, admin{conn.admin, conn.support, bystander.get})
	// The client times a call itself, in whole milliseconds, and so can give up just before ctx does.
	if deadline, ok := ctx.Deadline(); ok && isSilence(err) && time.Until(deadline) < 5*time.Millisecond {
		<-ctx.Done()
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case isSilence(err):
		err = conn.failure()
	}
	return fmt.Errorf("kafka at %s: %w", conn.brokers, err)
}

// isSilence reports whether a call ended without the broker's answer.
func isSilence(err error) bool {
	e, fromClient := errors.AsType[ck.Error](err)
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) ||
		fromClient && (e.IsTimeout() || e.Code() == ck.ErrTransport)
}

// A connection is an admin client that can say why it gets no answer. It rests on a producer,
// since a bare admin client shows no errors of connecting.
//
// A broker that speaks another protocol hangs up or stays silent, and the client
// raises no error for either. Only its debug log shows how far it got, so a
// connection is also that log's slog.Handler.
type connection struct {
	*producerHandle
	admin   *ck.AdminClient
	brokers string
	watcher sync.WaitGroup

	trouble atomic.Pointer[error]  // the most telling error event
	state   atomic.Pointer[string] // the latest state reached on an open socket
}

// connect does not wait for a broker. giveUp is called on an error that waiting will not cure.
func connect(cluster kafka.Cluster, giveUp func()) (*connection, error) {
	properties, err := driver.AdminProperties(cluster)
	if err != nil {
		return nil, err
	}
	c := &connection{brokers: properties["bootstrap.servers"]}
	config := configOf(properties, ck.ConfigMap{"go.events.channel.size": 64, "go.produce.channel.size": 1})
	config["debug"], config["log_level"] = "broker", "7"
	if c.producerHandle, err = openProducer(cluster, config, slog.New(c)); err != nil {
		return nil, err
	}
	c.brief = true
	c.watcher.Go(func() { c.watch(giveUp) })
	c.admin, _ = ck.NewAdminClientFromProducer(c.client) // it fails only for a closed producer
	return c, nil
}

func (c *connection) close() {
	closeBriefly(func() {
		c.producerHandle.close()
		c.watcher.Wait()
	})
}

var stateChange = regexp.MustCompile(`Broker changed state \w+ -> (SSL_HANDSHAKE|APIVERSION_QUERY|AUTH_\w+|UP)$`)

func (*connection) Enabled(context.Context, slog.Level) bool { return true }
func (c *connection) WithAttrs([]slog.Attr) slog.Handler     { return c }
func (c *connection) WithGroup(string) slog.Handler          { return c }

func (c *connection) Handle(_ context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if match := stateChange.FindStringSubmatch(attr.Value.String()); match != nil {
			c.state.Store(&match[1])
		}
	}
	return nil
}

func (c *connection) watch(giveUp func()) {
	for event := range c.client.Events() {
		switch e := event.(type) {
		case ck.OAuthBearerTokenRefresh:
			c.refreshToken()
		case ck.Error:
			if giveUp == nil || e.Code() == ck.ErrAllBrokersDown {
				continue
			}
			err := c.explain(e)
			if c.trouble.Store(&err); driver.IsHopelessAtStart(err) {
				giveUp()
				giveUp = nil
			}
		}
	}
}

// failure returns the best account of why no answer came.
func (c *connection) failure() error {
	if err := c.trouble.Load(); err != nil {
		return *err
	}
	if state := c.state.Load(); state != nil {
		return c.explain(ck.NewError(ck.ErrTransport, "no answer in state "+*state, false))
	}
	return driver.ErrNoAnswer
}

// A bystander is a consumer that is never subscribed or polled. When a group's offsets cannot
// be fetched, librdkafka tells the client's own group of it, and crashes if there is none.
type bystander struct {
	cluster kafka.Cluster
	once    sync.Once
	handle  *consumerHandle
	err     error
}

func (b *bystander) get(group string) (*ck.Consumer, error) {
	b.once.Do(func() {
		if b.handle, b.err = openUnsubscribed(b.cluster, group); b.err == nil {
			b.handle.refreshToken() // its request for the first would come with a poll
		}
	})
	if b.err != nil {
		return nil, b.err
	}
	return b.handle.client, nil
}

func (b *bystander) close() {
	if b.handle != nil {
		closeBriefly(func() { _ = b.handle.close() }) // it has nothing to commit or to leave
	}
}
