package flowtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/eddy/eddy/flow"
)

// Check tests that the steps which build adds to a stream keep the rules of
// package flow. It does not test what they compute. They must
//
//   - settle every record when the source ends, and none ahead of its output;
//   - let the failures of earlier and later steps reach a handler;
//   - give back what they hold, uncommitted, on a cancellation, a revocation, an
//     unhandled failure and a later [flow.Stream.Take];
//   - leave no goroutine behind.
//
// Each rule is a subtest in a [synctest] bubble, so Check must be called outside
// one. It calls build many times, and sends the inputs in turn to two partitions
// under three keys. Choose inputs that leave the steps holding something, such as
// a partial batch, and that take them under an hour of the bubble's time.
func Check[T, U any](t *testing.T, build func(flow.Stream[T]) flow.Stream[U], inputs ...T) {
	t.Helper()
	if len(inputs) == 0 {
		t.Fatal("flowtest.Check needs some inputs to send")
	}
	for _, rule := range rules[T, U]() {
		t.Run(rule.name, func(t *testing.T) {
			if err := rule.check(t, build, inputs); err != nil {
				t.Error(err)
			}
		})
	}
}

var errCued = errors.New("flowtest: a failure on cue")

type rule[T, U any] struct {
	name string
	// try is given a fresh trial, and what a run that nothing disturbed did.
	try func(tr *trial[T, U], usual baseline) error
}

type baseline struct {
	endsEarly bool              // as Take does, which leaves records uncommitted
	reached   map[string]record // the records that its output was made of
}

func rules[T, U any]() []rule[T, U] {
	return []rule[T, U]{
		{"source ends", sourceEnds[T, U]},
		{"earlier step fails", earlierStepFails[T, U]},
		{"later step fails", laterStepFails[T, U]},
		{"run is cancelled", runIsCancelled[T, U]},
		{"partition is revoked", partitionIsRevoked[T, U]},
		{"failure is unhandled", failureIsUnhandled[T, U]},
		{"later step takes none", laterStepTakes[T, U](0)},
		{"later step takes one", laterStepTakes[T, U](1)},
	}
}

func (r rule[T, U]) check(t *testing.T, build func(flow.Stream[T]) flow.Stream[U], inputs []T) error {
	var usual baseline
	err := inBubble(t, build, inputs, func(tr *trial[T, U]) error {
		tr.start(tr.handled())
		usual.endsEarly = tr.returnsInTime()
		return nil
	})
	if err != nil {
		return err
	}
	err = inBubble(t, build, inputs, func(tr *trial[T, U]) error {
		tr.start(tr.handled())
		tr.source.End()
		tr.returnsInTime()
		usual.reached = tr.reachedSoFar()
		return nil
	})
	if err != nil {
		return err
	}
	return inBubble(t, build, inputs, func(tr *trial[T, U]) error { return r.try(tr, usual) })
}

func sourceEnds[T, U any](tr *trial[T, U], usual baseline) error {
	tr.start(tr.handled())
	return tr.finish(usual, tr.partitions[:]...)
}

func earlierStepFails[T, U any](tr *trial[T, U], usual baseline) error {
	unreadable := tr.source.Partition("unreadable")
	unreadable.Fail("", tr.inputs[0], errCued)
	tr.start(tr.handled())
	if err := tr.finish(usual, tr.partitions[:]...); err != nil {
		return err
	}
	if !usual.endsEarly && tr.cuedFailures() != 1 {
		return fmt.Errorf("the failure of an earlier step reached the handler %d times, not once; pass failures on", tr.cuedFailures())
	}
	return nil
}

func laterStepFails[T, U any](tr *trial[T, U], usual baseline) error {
	tr.refuse = true
	tr.start(tr.handled())
	if err := tr.finish(usual, tr.partitions[:]...); err != nil {
		return err
	}
	if refused := len(tr.reachedSoFar()); tr.cuedFailures() < refused {
		return fmt.Errorf("the sink refused the output of %d records, but the handler got %d failures", refused, tr.cuedFailures())
	}
	return nil
}

func runIsCancelled[T, U any](tr *trial[T, U], usual baseline) error {
	tr.start(tr.handled())
	held := tr.uncommitted(usual, tr.partitions[:]...)
	tr.cancel()
	err := tr.stops(usual, "Run's context was cancelled", func(err error) bool { return errors.Is(err, context.Canceled) })
	return errors.Join(err, tr.lost(held))
}

func partitionIsRevoked[T, U any](tr *trial[T, U], usual baseline) error {
	revoked, kept := tr.partitions[0], tr.partitions[1]
	tr.start(tr.handled())
	held := tr.uncommitted(usual, revoked)
	revoked.Revoke()
	tr.pause()
	if err := errors.Join(givenBack(revoked, "it was revoked"), tr.lost(held)); err != nil {
		return err
	}
	revoked.Reassign()
	synctest.Wait()
	return tr.finish(usual, revoked, kept)
}

func failureIsUnhandled[T, U any](tr *trial[T, U], usual baseline) error {
	tr.start(tr.output.To(tr.sink()).OnErrorResume(&tr.handler, flow.When(func(f flow.Failure) bool { return !errors.Is(f.Err, errCued) })))
	held := tr.uncommitted(usual, tr.partitions[:]...)
	tr.source.Partition("unreadable").Fail("", tr.inputs[0], errCued)
	err := tr.stops(usual, "a failure went unhandled", func(err error) bool { return errors.Is(err, errCued) })
	return errors.Join(err, tr.lost(held))
}

func laterStepTakes[T, U any](n int) func(*trial[T, U], baseline) error {
	return func(tr *trial[T, U], _ baseline) error {
		tr.output = tr.output.Take(n)
		tr.start(tr.handled())
		if n > 0 && !tr.returnsInTime() && len(tr.reachedSoFar()) == 0 {
			tr.source.End() // it may emit nothing before
		}
		return tr.finish(baseline{endsEarly: true}, tr.partitions[:]...)
	}
}

// givenBack reports the scopes of p that some step still holds.
func givenBack[T any](p *Partition[T], after string) error {
	if pending := p.Progress().Pending; len(pending) > 0 {
		return fmt.Errorf("records %v of partition %s are still held after %s; Release each held scope when its work is done, and Abandon it once Inlet.Changed tells of its revocation", pending, p.name, after)
	}
	if p.current().holdsPins() {
		return fmt.Errorf("a pin on partition %s is still held after %s; Release or Abandon each scope that Pin returns", p.name, after)
	}
	return nil
}

func allSettled[T any](p *Partition[T]) error {
	progress := p.Progress()
	if undone := slices.Concat(progress.Abandoned, progress.Pinned); len(undone) > 0 {
		return fmt.Errorf("records %v of partition %s were left uncommitted though the source ended; flush in Inlet.End, and Abandon only revoked scopes", undone, p.name)
	}
	return nil
}
