package operators

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/eddy/eddy/flow"
)

// ErrBreakerOpen is matched by the error of an element that a [FailFast] breaker
// refused.
var ErrBreakerOpen = errors.New("the circuit breaker is open")

// A BreakerState tells whether a [Breaker] admits attempts.
type BreakerState string

// The states of a breaker.
const (
	BreakerClosed   BreakerState = "closed"    // all attempts pass
	BreakerOpen     BreakerState = "open"      // none does
	BreakerHalfOpen BreakerState = "half-open" // a probe is due or running
)

// A Breaker is a circuit breaker for one dependency; give it to [flow.Through].
//
// It opens when several attempts in a row have failed. Elements then wait, and
// take turns as probes until one succeeds. The failure that opens it, those of the
// calls that were running, and those of probes spend no attempt; but see [Patience].
// A permanent error says nothing of the dependency, and is left to its stage.
//
// Unlike a stream, a Breaker has state: all stages and runs that use it share it.
type Breaker struct {
	name   string
	config breakerConfig
	made   bool // by NewBreaker

	// mu guards what follows, and makes each change of circuit one step with it.
	mu      sync.Mutex
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]
	// trial ends the half-open state. The probes of that state share it, so that
	// one that hangs does not keep out the next.
	trial     func(error)
	nextProbe time.Time
	outages   uint64
	down      time.Time // when the outage began; zero if closed
	counted   time.Time // when it began, or last cost a probe an attempt
	sleepers  []func()  // wake the stages told to wait since the last probe
}

// NewBreaker returns a closed breaker. Its name appears in logs and metrics. A bad
// argument is reported when a run starts.
func NewBreaker(name string, opts ...BreakerOption) *Breaker {
	config := newBreakerConfig(opts)
	return &Breaker{name: name, config: config, made: true, circuit: newCircuit(config)}
}

func newCircuit(config breakerConfig) *gobreaker.TwoStepCircuitBreaker[struct{}] {
	return gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     config.probeEvery,
		ReadyToTrip: func(c gobreaker.Counts) bool { return int(c.ConsecutiveFailures) >= config.tripAfter },
		IsExcluded:  func(err error) bool { return errors.Is(err, flow.ErrNotAttempted) },
	})
}

// Name returns the name given to [NewBreaker].
func (b *Breaker) Name() string { return b.name }

// State returns the present state. Observers find a run's breakers in
// [flow.StageStatus.Gates].
func (b *Breaker) State() BreakerState {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch b.circuit.State() {
	case gobreaker.StateClosed:
		return BreakerClosed
	case gobreaker.StateHalfOpen:
		return BreakerHalfOpen
	default:
		return BreakerOpen
	}
}

// Validate reports the mistakes in the arguments of [NewBreaker].
func (b *Breaker) Validate() error {
	switch {
	case b == nil || !b.made:
		return errors.New("the breaker is nil or empty; make one with operators.NewBreaker")
	case b.name == "":
		return errors.New("operators.NewBreaker: the name is empty; name the dependency")
	}
	return b.config.validate()
}

// Admit implements [flow.Gate].
func (b *Breaker) Admit(request flow.GateRequest) flow.Admission {
	b.mu.Lock()
	defer b.mu.Unlock()
	done, refusal := b.circuit.Allow()
	attempt := breakerAttempt{breaker: b, logger: request.Logger, done: done, outages: b.outages}
	if b.down.IsZero() {
		return flow.Admission{Done: attempt.end}
	}

	if refusal == nil {
		b.trial = done
	}
	now := time.Now()
	switch {
	case b.trial != nil && !now.Before(b.nextProbe):
		b.nextProbe, b.sleepers = now.Add(b.config.probeEvery), nil
		attempt.done, attempt.probe = b.trial, true
		return flow.Admission{Done: attempt.end}
	case b.config.failFast:
		return flow.Admission{Err: fmt.Errorf("%s: %w", b.name, ErrBreakerOpen)}
	}
	if request.Wake != nil {
		b.sleepers = append(b.sleepers, request.Wake)
	}
	return flow.Admission{Wait: max(b.nextProbe.Sub(now), time.Nanosecond)}
}

// A breakerAttempt is an attempt that a breaker has admitted.
type breakerAttempt struct {
	breaker *Breaker
	logger  *slog.Logger
	done    func(error)
	outages uint64 // that had begun before it
	probe   bool
}

func (a breakerAttempt) end(err error) (excused bool) {
	b := a.breaker
	telling := err == nil || b.config.blames(err)

	b.mu.Lock()
	wasDown := b.down
	if telling {
		excused = a.record(err)
	} else {
		a.withdraw()
	}
	isDown := !b.down.IsZero()
	var sleepers []func()
	if !isDown || (a.probe && !telling) {
		sleepers, b.sleepers = b.sleepers, nil
	}
	b.mu.Unlock()

	for _, wake := range sleepers {
		wake()
	}
	switch {
	case a.logger == nil:
	case isDown && wasDown.IsZero():
		a.logger.Warn("circuit breaker opened", "breaker", b.name, "error", err)
	case !isDown && !wasDown.IsZero():
		a.logger.Info("circuit breaker closed", "breaker", b.name, "outage", time.Since(wasDown))
	}
	return excused
}

// withdraw ends an attempt that told nothing. If it was a probe, another may go at once.
func (a breakerAttempt) withdraw() {
	if !a.probe {
		a.done(flow.ErrNotAttempted)
	} else if a.breaker.trial != nil {
		a.breaker.nextProbe = time.Time{}
	}
}

// record tells the circuit of an outcome, and reports whether the outage excuses it.
func (a breakerAttempt) record(err error) (excused bool) {
	b := a.breaker
	before := b.circuit.State()
	a.done(err)
	if err == nil && a.probe && a.outages == b.outages && b.circuit.State() != gobreaker.StateClosed {
		// The circuit ignores a probe that outlasted a later, failed one. A poison
		// record that fails fast could thus hold it open against slow, healthy calls.
		b.circuit = newCircuit(b.config)
	}
	now := time.Now()
	switch after := b.circuit.State(); {
	case after == gobreaker.StateClosed:
		b.down, b.trial = time.Time{}, nil
	case before == gobreaker.StateClosed:
		b.outages++
		b.down, b.counted = now, now
		fallthrough
	case after != before:
		b.trial, b.nextProbe = nil, now.Add(b.config.probeEvery)
	}

	switch {
	case err == nil:
		return false
	case a.probe && !b.down.IsZero() && now.Sub(b.counted) >= b.config.patience:
		b.counted = now
		return false
	}
	return a.probe || a.outages != b.outages
}
