package flowtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
)

const (
	patience = time.Hour   // for the steps to do their work
	grace    = time.Minute // for them to let go
)

// A trial is one run of the steps under test, from a scripted source to a sink.
type trial[T, U any] struct {
	inputs     []T
	source     Source[T]
	partitions [2]*Partition[T]
	output     flow.Stream[U]
	handler    Sink[flow.Failure]
	refuse     bool // the sink refuses everything

	cancel   context.CancelFunc
	returned chan struct{}
	err      error // of Run, once returned is closed

	mu        sync.Mutex
	reached   map[string]record
	premature error
}

type record struct {
	partition string
	position  int64
}

func inBubble[T, U any](t *testing.T, build func(flow.Stream[T]) flow.Stream[U], inputs []T, try func(*trial[T, U]) error) (err error) {
	defer func() {
		// synctest panics if goroutines outlive the bubble.
		if deadlock := recover(); deadlock != nil {
			err = errors.Join(err, fmt.Errorf("a goroutine outlived the run; end it in Inlet.Close (%v)", deadlock))
		}
	}()
	synctest.Test(t, func(*testing.T) {
		tr := &trial[T, U]{inputs: inputs, reached: map[string]record{}, returned: make(chan struct{})}
		tr.partitions = [2]*Partition[T]{tr.source.Partition("a"), tr.source.Partition("b")}
		tr.output = build(flow.From(&tr.source))
		err = try(tr)
		tr.cancel()
		<-tr.returned
		err = errors.Join(err, tr.premature)
	})
	return err
}

func (tr *trial[T, U]) handled() flow.Stream[U] {
	return tr.output.To(tr.sink()).OnErrorResume(&tr.handler)
}

func (tr *trial[T, U]) sink() flow.Sink[U] {
	return flow.SinkFunc(func(ctx context.Context, _ U) error {
		time.Sleep(time.Nanosecond) // until all else has come to rest
		scope, _ := flow.ScopeOf(ctx)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for member := range scope.Members() {
			r := record{member.Partition().String(), member.Position()}
			tr.reached[member.String()] = r
			if tr.premature == nil && !member.Revoked() && tr.committed(r) {
				tr.premature = fmt.Errorf("record %v was committed before the sink had confirmed its output; Hold a scope that is used after Inlet.Element returns, and Release it once, after Emit", member)
			}
		}
		if tr.refuse {
			return errCued
		}
		return nil
	})
}

func (tr *trial[T, U]) committed(r record) bool {
	i := slices.IndexFunc(tr.partitions[:], func(p *Partition[T]) bool { return p.name == r.partition })
	return i >= 0 && tr.partitions[i].Progress().Commit > r.position
}

// start runs the stream, and returns when the inputs have gone as far as they can at once.
func (tr *trial[T, U]) start(s flow.Stream[U]) {
	for i, v := range tr.inputs {
		tr.partitions[i%2].Send(strconv.Itoa(i%3), v)
	}
	ctx, cancel := context.WithCancel(context.Background())
	tr.cancel = cancel
	go func() {
		defer cancel()
		defer close(tr.returned)
		tr.err = s.Run(ctx, flow.Grace(grace), flow.Logger(slog.New(slog.DiscardHandler)))
	}()
	time.Sleep(time.Duration(len(tr.inputs)) * time.Microsecond)
	synctest.Wait()
}

func (tr *trial[T, U]) pause() {
	time.Sleep(grace)
	synctest.Wait()
}

func (tr *trial[T, U]) returnsInTime() bool {
	select {
	case <-tr.returned:
		return true
	case <-time.After(patience):
		return false
	}
}

// finish ends the source, and reports what is amiss with the run's end.
func (tr *trial[T, U]) finish(usual baseline, partitions ...*Partition[T]) error {
	tr.source.End()
	if !tr.returnsInTime() {
		return fmt.Errorf("the run still goes on %v after its source ended; call Outlet.End from Inlet.End", patience)
	}
	faults := []error{tr.err}
	for _, p := range partitions {
		faults = append(faults, givenBack(p, "the run ended"))
		if !usual.endsEarly {
			faults = append(faults, allSettled(p))
		}
	}
	return errors.Join(faults...)
}

// stops reports what is amiss with a stop that has just begun.
func (tr *trial[T, U]) stops(usual baseline, cause string, expected func(error) bool) error {
	began := time.Now()
	if !tr.returnsInTime() || time.Since(began) >= grace {
		return fmt.Errorf("the run used up its grace period after %s", cause)
	}
	if !expected(tr.err) && (tr.err != nil || !usual.endsEarly) {
		return errors.Join(fmt.Errorf("the run ended wrongly after %s", cause), tr.err)
	}
	return errors.Join(givenBack(tr.partitions[0], cause), givenBack(tr.partitions[1], cause))
}

// uncommitted returns the records of those partitions whose output is still owed.
func (tr *trial[T, U]) uncommitted(usual baseline, partitions ...*Partition[T]) map[string]record {
	owed := maps.Clone(usual.reached)
	maps.DeleteFunc(owed, func(_ string, r record) bool {
		i := slices.IndexFunc(partitions, func(p *Partition[T]) bool { return p.name == r.partition })
		if i < 0 {
			return true
		}
		progress := partitions[i].Progress()
		return !slices.Contains(progress.Pending, r.position) && !slices.Contains(progress.Pinned, r.position)
	})
	return owed
}

// lost reports the owed records that were settled with no output.
func (tr *trial[T, U]) lost(owed map[string]record) error {
	for name := range tr.reachedSoFar() {
		delete(owed, name)
	}
	var lost []string
	for name, r := range owed {
		progress := tr.source.Partition(r.partition).Progress()
		if slices.Contains(progress.Settled, r.position) && !slices.Contains(progress.Pinned, r.position) && !slices.Contains(progress.Failed, r.position) {
			lost = append(lost, name)
		}
	}
	if slices.Sort(lost); len(lost) > 0 {
		return fmt.Errorf("records %v were settled with their output still owed, so they are lost; Abandon a revoked scope instead of releasing it", lost)
	}
	return nil
}

func (tr *trial[T, U]) reachedSoFar() map[string]record {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return maps.Clone(tr.reached)
}

func (tr *trial[T, U]) cuedFailures() int {
	return len(slices.DeleteFunc(tr.handler.Values(), func(f flow.Failure) bool { return !errors.Is(f.Err, errCued) }))
}
