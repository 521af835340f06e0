package franz

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
)

// A consumer is two clients: one is the group's member and fetches nothing, and the other
// fetches and knows of no group. A single client would start each partition at its commit
// by itself, and hold up all of them while one commit is pending in a transaction.
//
// The poller owns all state. Other goroutines reach it through the mailbox.
type consumer struct {
	*fetcher
	*membership // nil without a group
	mail        *mailbox
	failures    []error
}

// NewConsumer implements [driver.Driver].
func (Driver) NewConsumer(cluster kafka.Cluster, config driver.ConsumerConfig) (driver.Consumer, error) {
	properties, err := config.Properties(cluster)
	if err != nil {
		return nil, err
	}
	conn, err := newConnector(cluster, properties, config.Log)
	if err != nil {
		return nil, err
	}
	c := &consumer{mail: new(mailbox)}
	conn.onTrouble = c.fail
	if c.fetcher, err = newFetcher(conn, c.mail, c.fail); err != nil {
		return nil, err
	}
	if c.lends = config.Borrows; config.Group != "" {
		if c.membership, err = newMembership(conn, config.Group, c.mail, c.fetcher.drop, c.fail); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

// fail has Poll return err. It is safe on any goroutine.
func (c *consumer) fail(err error) {
	const enough = 16
	c.mail.post(func() {
		if len(c.failures) < enough || driver.Classify(err) == driver.Fatal {
			c.failures = append(c.failures, err)
		}
	})
}

func (c *consumer) Admin() driver.Admin { return c.admin }

// Forget purges both clients, since neither ever adopts a topic's new id.
func (c *consumer) Forget(topic string) {
	c.fetcher.forget(topic)
	if c.membership != nil {
		c.membership.forget(topic)
	}
}

func (c *consumer) Poll(wait time.Duration, limit int) ([]driver.Batch, error) {
	c.forgetBatches()
	if c.mail.deliver() {
		wait, c.resumed = 0, c.resumed[:0] // this Poll's batches come after what a callback has resumed
	}
	if len(c.failures) > 0 {
		err := c.failures[0]
		c.failures = c.failures[1:]
		return nil, err
	}
	if batches := c.take(limit); len(batches) > 0 || wait <= 0 {
		return batches, nil
	}
	ctx, cancel := c.mail.await(wait)
	defer cancel()
	return c.read(ctx, limit), nil
}

func (c *consumer) Close() (err error) {
	if c.membership != nil {
		left, done := context.WithCancel(context.Background())
		go func() {
			defer done()
			err = c.leave()
		}()
		// Leaving runs the callbacks.
		for left.Err() == nil {
			ctx, cancel := c.mail.await(time.Hour)
			select {
			case <-ctx.Done():
			case <-left.Done():
			}
			cancel()
			c.mail.deliver()
		}
	}
	c.close()
	if errors.Is(err, kgo.ErrClientClosed) {
		return nil
	}
	return err
}

// A mailbox has the poller run functions for other goroutines.
type mailbox struct {
	mu        sync.Mutex
	tasks     []func()
	interrupt context.CancelFunc
}

func (m *mailbox) post(task func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tasks = append(m.tasks, task); m.interrupt != nil {
		m.interrupt()
	}
}

// call is post, and waits until the task has run.
func (m *mailbox) call(task func()) {
	done := make(chan struct{})
	m.post(func() {
		defer close(done)
		task()
	})
	<-done
}

// await returns a context that ends when there is a task, or after the wait.
func (m *mailbox) await(wait time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.interrupt = cancel; len(m.tasks) > 0 {
		cancel()
	}
	return ctx, cancel
}

// deliver runs the tasks, and reports whether there were any.
func (m *mailbox) deliver() bool {
	m.mu.Lock()
	tasks := m.tasks
	m.tasks = nil
	m.mu.Unlock()
	for _, task := range tasks {
		task()
	}
	return len(tasks) > 0
}
