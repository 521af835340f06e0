package kafkasink

import (
	"context"
	"errors"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/client"
)

// recheckEvery paces a session that has a backlog to send or is winding up.
const recheckEvery = 10 * time.Millisecond

// A session is the life of one client, which ends with its first failed or
// unwanted write. It belongs to the producer's goroutine.
type session struct {
	producer *producer
	client   *client.Producer
	// backlog goes ahead of new writes.
	backlog []*write
	// singly sends the backlog one write at a time, so that a refusal names its
	// culprit, and then ends.
	singly bool

	// While it is serving, these three are guarded by the producer's lock instead.
	sent    int
	message ck.Message
	claims  claims

	reported  int
	serving   bool // it takes new writes
	windingUp bool
	// reports holds the first failure, and every report after it.
	reports []report
	fatal   error
}

// run returns, with the client closed, once every write is reported or ctx ends.
func (s *session) run(ctx context.Context) {
	defer s.client.Close()
	defer s.producer.setIntake(nil)
	ticker := time.NewTicker(recheckEvery)
	defer ticker.Stop()
	review := time.NewTicker(reviewClaimsEvery)
	defer review.Stop()

	for events := s.client.Events(); ; {
		if !s.serving && !s.windingUp {
			s.sendBacklog()
		}
		if s.windingUp && s.reported == s.sent {
			s.keep(s.backlog)
			return
		}
		var tick <-chan time.Time
		if !s.serving {
			tick = ticker.C
		}
		select {
		case event := <-events:
			s.handle(event)
			// A plain receive costs far less than a select.
			for range len(events) {
				s.handle(<-events)
			}
		case <-tick:
			if s.windingUp {
				s.recall()
			}
		case <-review.C:
			if s.holdsUnwanted() {
				s.windUp()
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) sendBacklog() {
	for !s.singly || s.reported == s.sent {
		if len(s.backlog) == 0 && s.singly {
			s.windingUp = true
			return
		}
		if len(s.backlog) == 0 {
			s.serving = true
			s.producer.setIntake(s)
			return
		}
		w := s.backlog[0]
		if isClosed(w.unwanted) {
			s.backlog[0], s.backlog = nil, s.backlog[1:]
			w.confirm(context.Canceled)
			continue
		}
		err := s.produce(w)
		if errors.Is(err, errNoRoom) {
			return
		}
		s.backlog[0], s.backlog = nil, s.backlog[1:]
		if err != nil {
			s.failed(report{w, w.partition, err})
			return
		}
	}
}

func (s *session) produce(w *write) error {
	if err := client.FillMessage(&s.message, w.topic, w.partition, w.record()); err != nil {
		return err
	}
	claim := s.claims.of(w)
	s.message.Opaque, w.claim = w, claim
	err := s.client.Produce(&s.message, nil)
	if err == nil {
		s.sent++
		claim.sent++
		return nil
	}
	// A client that has halted tells why in an event.
	if client.HasCode(err, ck.ErrQueueFull, ck.ErrFatal) {
		return errNoRoom
	}
	return s.client.Explain(err)
}

func (s *session) handle(event ck.Event) {
	switch e := event.(type) {
	case *ck.Message:
		w, _ := e.Opaque.(*write)
		s.reported++
		w.claim.reported++
		switch r := (report{w, e.TopicPartition.Partition, e.TopicPartition.Error}); {
		case r.err != nil:
			r.err = s.client.Explain(r.err)
			s.failed(r)
		case s.windingUp:
			s.reports = append(s.reports, r)
		default:
			w.confirm(nil)
		}
	case ck.OAuthBearerTokenRefresh:
		s.client.RefreshToken()
	case ck.Error:
		switch err := s.client.Explain(e); {
		case e.Code() == ck.ErrGaplessGuarantee:
			s.windUp()
		case client.Classify(err) == client.Fatal:
			s.stopRun(err)
		default:
			s.producer.warn(err)
		}
	}
}

func (s *session) failed(r report) {
	switch class := client.Classify(r.err); {
	case class == client.RecordSpecific && s.singly:
		r.write.confirm(refusal(*r.write.topic, r.err))
		return
	case class == client.Fatal:
		s.stopRun(writeError(*r.write.topic, r.err))
	}
	s.reports = append(s.reports, r)
	s.windUp()
}

func (s *session) stopRun(err error) {
	if s.fatal == nil {
		s.fatal = s.producer.stopRun(err)
	}
	s.windUp()
}

func (s *session) windUp() {
	if !s.windingUp {
		s.serving, s.windingUp = false, true
		s.producer.setIntake(nil)
		s.recall()
	}
}

// recall has the client report the writes that it has yet to send. Those in flight
// are awaited, since to send them again might duplicate them.
func (s *session) recall() {
	_ = s.client.Purge(ck.PurgeQueue | ck.PurgeNonBlocking) // fails only on a closed client
}

// keep notes writes that this session never sent.
func (s *session) keep(writes []*write) {
	for _, w := range writes {
		s.reports = append(s.reports, report{w, w.partition, errNotSent})
	}
}

// abandon answers every write that is left, so that the stopping run need not wait.
func (s *session) abandon(err error) {
	for _, r := range s.reports {
		r.write.confirm(err)
	}
}
