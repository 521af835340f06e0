package transact

import (
	"context"
	"time"

	"github.com/eddy/eddy/internal/driver"
)

const (
	sentinelSuffix = ".owner"
	// sentinelLease is the timeout of a sentinel's transactions. It is long, as one
	// that ran out would pass for a takeover.
	sentinelLease = time.Minute
	// sentinelRenewal is well within transactional.id.expiration.ms, a week by default.
	sentinelRenewal = time.Hour
)

// A sentinel tells a takeover from a timeout.
//
// The broker fences a producer whose transaction timed out just as it does one that has
// a successor, and librdkafka cannot ask which it was. So each process takes a second id
// before its own, and leaves it idle. Only a successor fences that one.
type sentinel struct {
	holder
	checked time.Time
}

func openSentinel(ctx context.Context, of holder) (*sentinel, error) {
	s := &sentinel{of, time.Now()}
	s.config.ID += sentinelSuffix
	s.config.Log, s.config.Lease, s.config.SeldomUsed = nil, max(s.config.Timeout, sentinelLease), true
	if err := s.reopen(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *sentinel) isDue() bool { return time.Since(s.checked) >= sentinelRenewal }

// takenOver begins a transaction with a part of t and aborts it, which is the one way to
// have the broker check an epoch without raising it. It waits out outages until ctx ends.
func (s *sentinel) takenOver(ctx context.Context, t driver.Transaction) (bool, error) {
	if s.session == nil {
		return false, s.reopen(ctx)
	}
	if len(t.Commits) > 0 {
		t.Outputs = nil
	}
	if IsFenced(s.session.Write(ctx, t)) {
		return true, nil
	}
	switch err := s.abort(ctx); {
	case IsFenced(err):
		return true, nil
	case ctx.Err() != nil:
		return false, ctx.Err()
	case err != nil:
		return false, s.reopen(ctx)
	}
	s.checked = time.Now()
	return false, nil
}
