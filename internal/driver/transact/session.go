// Package transact implements [driver.Txn] over either client. It decides what a failed
// transaction means: whether it is in doubt, which output was at fault, and whether the
// transactional id may be taken again.
package transact

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
)

const (
	// defaultTimeout is short because transactions are: it is also how long readers
	// wait for the open transaction of a process that died.
	defaultTimeout    = 10 * time.Second
	defaultBatchBytes = 1_000_000
	startLimit        = 30 * time.Second
)

// An Opener is a driver's part in transactions.
type Opener interface {
	// OpenSession takes over a transactional id, which ends any transaction of its last user.
	// It waits out outages until ctx ends.
	OpenSession(context.Context, Config) (Session, error)
}

// A Config is what a session is opened with.
type Config struct {
	Cluster kafka.Cluster
	ID      string
	// Log takes the client's log, or at least its errors. Nil discards them.
	Log *slog.Logger
	// Timeout bounds the waits for a transaction, and Lease is the broker's limit on it.
	Timeout, Lease time.Duration
	// A batch has at most BatchBytes, unless it holds one record. A record has at most RecordBytes.
	BatchBytes, RecordBytes int
	// SeldomUsed is true if the session mostly has no transaction, and aborts those that it has.
	SeldomUsed bool

	compressed bool
}

// NewConfig returns what the cluster's properties ask for.
func NewConfig(c kafka.Cluster, id string, log *slog.Logger) (Config, error) {
	properties, err := driver.ProducerProperties(c)
	timeout := time.Duration(properties.Int("transaction.timeout.ms", int(defaultTimeout.Milliseconds()))) * time.Millisecond
	return Config{
		Cluster: c, ID: id, Log: log, Timeout: timeout, Lease: timeout, BatchBytes: properties.Int("batch.size", defaultBatchBytes),
		// Unless the user sets a limit, each caller holds its records to those of its own topics.
		RecordBytes: driver.Properties(c.Properties).Int("message.max.bytes", driver.MaxRequestBytes),
		compressed:  !properties.Is("compression.type", "", "none"),
	}, err
}

// OpenSession opens a bare session, for a caller that recovers from failures in its own way.
func OpenSession(ctx context.Context, opener Opener, config Config) (session Session, err error) {
	err = start(ctx, config.ID, func(ctx context.Context) (err error) {
		session, err = opener.OpenSession(ctx, config)
		return err
	})
	return session, err
}

// start limits the first taking of an id, when silence is more likely a mistake than an outage.
func start(ctx context.Context, id string, take func(context.Context) error) error {
	starting, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	err := take(starting)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case starting.Err() != nil:
		err = errors.New("no transaction coordinator answered; check that the cluster has as many brokers as its transaction.state.log.replication.factor")
	}
	return fmt.Errorf("starting transactions as %q: %w", id, err)
}

// A Session is one client's hold on a transactional id. It never takes the id back from a successor.
type Session interface {
	// Write begins a transaction, and returns nil once the broker has its outputs and commits.
	// An output with FlushBefore is sent only if the broker has taken all before it.
	Write(context.Context, driver.Transaction) error
	// Commit follows a Write that succeeded.
	Commit(context.Context) error
	// Abort returns nil only if the transaction did not commit, and the session can run another.
	Abort(context.Context) error
	// Failures returns, after Abort, the outputs that were reported as not written.
	Failures() []Failure
	// Close leaves a transaction that is still open to time out.
	Close()
}

// A Failure is the report on an output that was not written.
type Failure struct {
	Output    *driver.Output
	Partition int32
	Err       error
	// Alone is true if the output shared no batch, as when the client itself refused it.
	Alone bool
	// Neighbor is true if the broker named other records of the batch as the invalid ones.
	Neighbor bool
}

// IsFenced reports whether the broker has moved on to a later epoch of the id, because of a
// successor or of a timeout.
func IsFenced(err error) bool {
	return driver.HasCode(err, driver.ProducerFenced, driver.InvalidProducerEpoch)
}
