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

var (
	errUnwanted = errors.New("the transaction was no longer wanted when it was about to commit")
	errFenced   = fmt.Errorf("%w: %w", driver.ErrFenced, &driver.Error{Code: driver.ProducerFenced, Dead: true, Err: errors.New("fenced")})
)

// A holder keeps one transactional id, through one session after another.
type holder struct {
	opener  Opener
	config  Config
	session Session // nil while it must be opened again
}

func (h *holder) reopen(ctx context.Context) (err error) {
	h.close()
	h.session, err = h.opener.OpenSession(ctx, h.config)
	return err
}

func (h *holder) close() {
	if h.session != nil {
		h.session.Close()
		h.session = nil
	}
}

func (h *holder) abort(ctx context.Context) error {
	// A client can retry an abort for ever, as when its id has expired. By the
	// timeout the broker has aborted the transaction itself.
	ctx, cancel := context.WithTimeout(ctx, h.config.Timeout)
	defer cancel()
	return h.session.Abort(ctx)
}

type producer struct {
	holder
	sizeLimits
	// sentinel is nil if the login may not have one.
	sentinel *sentinel
	fenced   bool
}

// Open implements [driver.Driver.OpenTxn].
func Open(ctx context.Context, opener Opener, c kafka.Cluster, id string, log *slog.Logger) (driver.Txn, error) {
	config, err := NewConfig(c, id, log)
	if err != nil {
		return nil, err
	}
	p := &producer{opener: opener, config: config, recordBytes: config.RecordBytes, compressed: config.compressed}
	if err := start(ctx, id, p.take); err != nil {
		return nil, err
	}
	return p, nil
}

// take opens the sentinel first, so that whoever finds the id taken finds that taken too.
func (p *producer) take(ctx context.Context) error {
	var refusal error
	if p.sentinel, refusal = openSentinel(ctx, p.holder); refusal != nil && ctx.Err() != nil {
		return refusal
	}
	if err := p.reopen(ctx); err != nil {
		p.Close()
		return err
	}
	if refusal != nil && p.config.Log != nil {
		p.config.Log.Warn("if this process freezes, it may fence its successor; allow it a second transactional id", "id", p.config.ID+sentinelSuffix, "error", refusal)
	}
	return nil
}

func (p *producer) Close() {
	p.close()
	if p.sentinel != nil {
		p.sentinel.close()
	}
}

// Commit tries again at once after a gap in a partition's sequence numbers. librdkafka leaves one
// when an abort drops a request that it had not sent, and closes it with a new epoch in the next abort.
func (p *producer) Commit(ctx context.Context, t driver.Transaction) driver.Result {
	result := p.try(ctx, t)
	if driver.HasCode(result.Err, driver.OutOfOrderSequenceNumber) && !result.InDoubt && len(result.Refused) == 0 {
		return p.try(ctx, t)
	}
	return result
}

func (p *producer) try(ctx context.Context, t driver.Transaction) driver.Result {
	if err := p.prepare(ctx, t); err != nil {
		return driver.Result{Err: err}
	}
	began := time.Now()
	err := p.session.Write(ctx, t)
	if err == nil && t.Wanted != nil && !t.Wanted() {
		err = errUnwanted
	}
	committing := err == nil
	if committing {
		if err = p.session.Commit(ctx); err == nil {
			return driver.Result{}
		}
	}

	abortErr := p.abort(ctx)
	timedOut := time.Since(began) >= p.config.Timeout
	// After the timeout the broker fences a producer by itself, so then the sentinel decides.
	if !timedOut && (IsFenced(err) || IsFenced(abortErr)) {
		p.fenced = true
		return driver.Result{Err: errFenced, InDoubt: committing}
	}

	// A transaction without outputs aborts without the broker, and so also once the id has expired.
	healthy := abortErr == nil && !timedOut && !driver.HasCode(err, driver.InvalidProducerIDMapping)
	refused, batchBytes := p.judge(t.Outputs, p.session.Failures(), p.config.BatchBytes)
	result := driver.Result{Err: survivable(err), Refused: refused, InDoubt: committing && !healthy}
	if !healthy || batchBytes != p.config.BatchBytes {
		p.config.BatchBytes = batchBytes
		// Starting afresh also completes or aborts whatever the broker has of this one.
		if err := p.retake(ctx, t); err != nil && ctx.Err() == nil {
			result.Err = err
		}
	}
	return result
}

// prepare returns nil if there is a session to run t in.
func (p *producer) prepare(ctx context.Context, t driver.Transaction) error {
	switch {
	case p.fenced:
		return errFenced
	case p.session == nil:
		return p.retake(ctx, t)
	case p.sentinel != nil && p.sentinel.isDue():
		return p.checkOwner(ctx, t)
	}
	return nil
}

// retake replaces the session, unless that would fence a successor.
func (p *producer) retake(ctx context.Context, t driver.Transaction) error {
	p.close()
	if err := p.checkOwner(ctx, t); err != nil {
		return err
	}
	return p.reopen(ctx)
}

// checkOwner returns nil unless a successor has the id, or may have.
func (p *producer) checkOwner(ctx context.Context, t driver.Transaction) (err error) {
	if p.sentinel == nil {
		return nil
	}
	if p.fenced, err = p.sentinel.takenOver(ctx, t); p.fenced {
		return errFenced
	}
	return err
}

// survivable keeps an error that only cost the session its life from stopping the run.
func survivable(err error) error {
	if e, ok := errors.AsType[*driver.Error](err); ok && (e.Dead || IsFenced(e)) && !driver.IsForbidden(e) {
		return fmt.Errorf("the transaction was aborted, and the producer replaced: %s", err.Error())
	}
	return err
}
