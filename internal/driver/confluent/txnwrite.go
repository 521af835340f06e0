//go:build cgo

package confluent

import (
	"cmp"
	"context"
	"slices"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/transact"
)

func (s *session) Write(ctx context.Context, t driver.Transaction) error {
	s.standby.leave()
	s.Failures()
	if err := s.client.BeginTransaction(); err != nil {
		return s.explain(err)
	}
	var message ck.Message
	for _, output := range t.Outputs {
		if output.FlushBefore {
			if err := s.confirm(ctx, t); err != nil {
				return err
			}
		}
		if err := s.produce(ctx, &message, output); err != nil {
			return s.cause(ctx, t, err)
		}
	}
	if len(t.Commits) > 0 {
		// The offsets travel while the outputs do.
		if err := s.sendOffsets(ctx, t); s.hung != nil {
			return err
		} else if err != nil {
			return s.cause(ctx, t, err)
		}
	}
	return s.confirm(ctx, t)
}

// confirm returns nil once the broker has taken the outputs so far.
func (s *session) confirm(ctx context.Context, t driver.Transaction) error {
	if !s.flush(ctx) {
		return s.cause(ctx, t, errUnconfirmed)
	}
	return s.cause(ctx, t, nil)
}

// cause returns why the transaction cannot commit, or nil. err is what the last call returned.
func (s *session) cause(ctx context.Context, t driver.Transaction, err error) error {
	s.mu.Lock()
	if i := slices.IndexFunc(s.failures, func(f transact.Failure) bool { return !isSymptom(f.Err) }); i >= 0 {
		err = s.failures[i].Err
	} else if err == nil && len(s.failures) > 0 {
		err = s.failures[0].Err
	}
	s.mu.Unlock()
	// The client tells the cause of a symptom only in answer to a transactional call.
	switch {
	case !isSymptom(err):
		return err
	case len(t.Commits) > 0:
		return cmp.Or(s.sendOffsets(ctx, t), err)
	}
	return cmp.Or(s.explain(s.client.BeginTransaction()), err)
}

// isSymptom reports whether err is what the client does to outputs once something else
// has doomed their transaction.
func isSymptom(err error) bool {
	return hasCode(err, ck.ErrPurgeQueue, ck.ErrPurgeInflight, ck.ErrState, ck.ErrInvalidDifferentRecord)
}

func (s *session) produce(ctx context.Context, message *ck.Message, output *driver.Output) error {
	record := output.Record
	err := driver.Prepare(&record)
	fillMessage(message, &output.Record) // the message points into it, which would put the copy on the heap
	message.Timestamp, message.Opaque = record.Timestamp, output
	for err == nil {
		s.expect(1)
		if err = s.explain(s.client.Produce(message, nil)); err == nil {
			return nil
		}
		s.expect(-1)
		switch {
		case hasCode(err, ck.ErrQueueFull) && s.flush(ctx):
			err = nil
		case hasCode(err, ck.ErrUnknownPartition) && message.TopicPartition.Partition != ck.PartitionAny:
			// A failure handler's topic was made anew with fewer partitions.
			message.TopicPartition.Partition, err = ck.PartitionAny, nil
		}
	}
	if driver.Classify(err) == driver.RecordSpecific {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failures = append(s.failures, transact.Failure{Output: output, Err: err, Alone: true})
	}
	return err
}

func (s *session) expect(reports int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending += reports
}

// flush reports whether every output was reported on within the transaction's time.
func (s *session) flush(ctx context.Context) bool {
	expired := time.After(s.timeout)
	for {
		s.mu.Lock()
		pending := s.pending
		s.mu.Unlock()
		if pending == 0 {
			return true
		}
		select {
		case <-s.flushed:
		case <-expired:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (s *session) Failures() []transact.Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := s.failures
	s.failures = nil
	return failures
}

func (s *session) drain() {
	defer close(s.drained)
	for event := range s.client.Events() {
		switch e := event.(type) {
		case *ck.Message:
			s.delivered(e)
		case ck.OAuthBearerTokenRefresh:
			s.refreshToken()
		case *ck.Stats:
			s.standby.wait()
		case ck.Error:
			s.logError(e)
		}
	}
}

func (s *session) logError(e ck.Error) {
	if s.errorLog == nil || e.Code() == ck.ErrAllBrokersDown { // each broker's own error says more
		return
	}
	log := s.errorLog.Warn
	if e.IsFatal() {
		log = s.errorLog.Error
	}
	log("kafka client", "client", s.client.String(), "detail", s.secrets.Scrub(e.Error()))
}

func (s *session) delivered(report *ck.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if output, ok := report.Opaque.(*driver.Output); ok && report.TopicPartition.Error != nil {
		err := s.explain(report.TopicPartition.Error)
		s.failures = append(s.failures, transact.Failure{
			Output: output, Partition: report.TopicPartition.Partition, Err: err, Neighbor: hasCode(err, ck.ErrInvalidDifferentRecord),
		})
	}
	if s.pending--; s.pending == 0 {
		select {
		case s.flushed <- struct{}{}:
		default:
		}
	}
}
