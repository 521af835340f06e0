//go:build cgo

package confluent

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/transact"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
)

// callLimit cuts the client's transactional calls into slices, as they do not notice a cancellation.
const callLimit = 500 * time.Millisecond

// syslogError is the log_level that asks for errors only.
const syslogError = 3

var (
	errHung        = errors.New("the producer hung while it looked for the group's coordinator, and is replaced")
	errUnconfirmed = errors.New("the outputs were not confirmed in time")
)

// OpenTxn implements [driver.Driver].
func (d Driver) OpenTxn(ctx context.Context, c kafka.Cluster, id string, log *slog.Logger) (driver.Txn, error) {
	return transact.Open(ctx, d, c, id, log)
}

// A session implements [transact.Session].
type session struct {
	*producerHandle
	timeout time.Duration
	drained chan struct{}
	standby *standby
	// errorLog, if set, takes the client's errors in place of its log.
	errorLog *slog.Logger
	// hung, if set, yields when a call that was given up has returned.
	hung <-chan error

	mu       sync.Mutex // guards the reports, which drain writes
	failures []transact.Failure
	pending  int
	flushed  chan struct{}
}

// OpenSession implements [transact.Opener].
func (Driver) OpenSession(ctx context.Context, config transact.Config) (transact.Session, error) {
	properties, err := driver.ProducerProperties(config.Cluster)
	if err != nil {
		return nil, err
	}
	properties["transactional.id"] = config.ID
	properties["transaction.timeout.ms"] = strconv.FormatInt(config.Lease.Milliseconds(), 10)
	properties["message.timeout.ms"] = strconv.FormatInt(config.Timeout.Milliseconds(), 10)
	properties["batch.size"], properties["message.max.bytes"] = strconv.Itoa(config.BatchBytes), strconv.Itoa(config.RecordBytes)
	// The client refuses a request that could outlast its transaction. Without the
	// property, it takes the longest that cannot.
	if properties.Int("socket.timeout.ms", 0) > int(config.Lease.Milliseconds()) {
		delete(properties, "socket.timeout.ms")
	}
	settings := configOf(properties, ck.ConfigMap{
		// A broker checks no sequence number on a producer's first batch for a partition. Should
		// that batch fail and a second succeed, the client would report both as written.
		"max.in.flight.requests.per.connection": 1,
		"go.events.channel.size":                4096, "go.produce.channel.size": 1, "go.delivery.report.fields": "none",
	})
	s := &session{timeout: config.Timeout, drained: make(chan struct{}), flushed: make(chan struct{}, 1)}
	if config.SeldomUsed && config.Cluster.OAuthToken == nil { // a request for a token cannot wait
		s.standby = newStandby()
		settings["statistics.interval.ms"], settings["go.events.channel.size"] = int(standbyStatsEvery.Milliseconds()), 0
	}
	// Polling for the log takes an eighth of what an idle pipeline uses, so it is on only by request.
	log := config.Log
	if properties["debug"] == "" && properties.Int("log_level", 0) <= syslogError {
		log, s.errorLog = nil, log
	}
	if s.producerHandle, err = openProducer(config.Cluster, settings, log); err != nil {
		return nil, err
	}
	go s.drain()
	if err := s.persist(ctx, callLimit, s.client.InitTransactions); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) Commit(ctx context.Context) error {
	return s.persist(ctx, callLimit, s.client.CommitTransaction)
}

func (s *session) Abort(ctx context.Context) error {
	defer s.standby.enter()
	if s.hung != nil {
		return errHung
	}
	err := s.persist(ctx, callLimit, s.client.AbortTransaction)
	if fatal := s.explain(s.client.GetFatalError()); transact.IsFenced(fatal) {
		return fatal
	}
	if err == nil && !s.flush(ctx) {
		return errUnconfirmed
	}
	return err
}

// Close does not wait for a hung call, without which the client cannot be closed.
func (s *session) Close() {
	s.standby.leave()
	if s.hung != nil {
		go func() {
			<-s.hung //nolint:errcheck // its transaction is given up
			s.close()
		}()
		return
	}
	s.close()
	<-s.drained
}

func (s *session) sendOffsets(ctx context.Context, t driver.Transaction) error {
	generation, ok := t.Generation.(*ck.ConsumerGroupMetadata)
	if !ok {
		return driver.ErrForeignGeneration
	}
	// Unlike the other calls, this one starts over when it is repeated, so short slices
	// would never get past a slow coordinator.
	return s.persist(ctx, s.timeout, func(ctx context.Context) error {
		// It can ignore its deadline for good, as it does after some restarts of a broker.
		returned := make(chan error, 1)
		go func() { returned <- s.client.SendOffsetsToTransaction(ctx, commitList(t.Commits), generation) }()
		select {
		case err := <-returned:
			return err
		case <-time.After(s.timeout + abandonAfter):
			s.hung = returned
			return errHung
		}
	})
}

var whileRetriable = retry.Fixed(20 * time.Millisecond).Forever().If(func(err error) bool {
	e, ok := errors.AsType[ck.Error](err)
	return ok && e.IsRetriable() && !e.TxnRequiresAbort()
})

// persist makes a transactional call, with a limit, and repeats it for as long as the client
// says that it may. The first call is made even if ctx has ended.
func (s *session) persist(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	var last error
	slice := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		defer cancel()
		last = call(ctx)
		return last
	}
	if err := retry.Do(ctx, whileRetriable, slice); err != nil && last == nil {
		_ = slice(ctx) // it sets last
	}
	return s.explain(last)
}
