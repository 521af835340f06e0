package flow

import (
	"context"
	"errors"
	"reflect"

	"github.com/eddy/eddy/retry"
)

// A Stage is a [Stream] whose last step runs on workers, and can be retried.
type Stage[T any] struct {
	Stream[T]
	_ struct{}
}

// Process replaces each element with f's result. Elements with one key are
// processed one at a time, in order; results of different keys come out as they
// are ready. An error, panic or timeout fails that element alone, at once unless
// [Stage.RetryWithBackoff] follows.
//
// f's context has the values of the run's, and is cancelled when the grace
// period of a stop or revocation is over. It may also be cancelled once f has returned.
func (s Stream[T]) Process[U any](f func(context.Context, T) (U, error), opts ...Option) Stage[U] {
	return Stage[U]{Stream: Stream[U]{processNode("process", s.node, f != nil, f, opts)}}
}

// Do is [Stream.Process] for a function that is called for its effect. It passes
// on each element for which f succeeded.
func (s Stream[T]) Do(f func(context.Context, T) error, opts ...Option) Stage[T] {
	return Stage[T]{Stream: Stream[T]{processNode("do", s.node, f != nil, passing(f), opts)}}
}

func passing[T any](f func(context.Context, T) error) func(context.Context, T) (T, error) {
	return func(ctx context.Context, v T) (T, error) { return v, f(ctx, v) }
}

// RetryWithBackoff repeats the stage, and no earlier step, for each element that
// fails in it. While the element waits it holds back its own key and nothing
// else. When policy gives up, the element fails with the last error.
func (s Stage[T]) RetryWithBackoff(policy retry.Policy) Stream[T] {
	return Stream[T]{s.node.revise(func(n *node) {
		if n.takes == nil {
			n.require(false, "RetryWithBackoff must follow Process, ProcessBatch, Do or To")
			return
		}
		n.stage.retries, n.stage.policy = true, policy
		n.mistake = errors.Join(n.mistake, policy.ValidateFor(n.takes))
	})}
}

// Named is [Stream.Named], for a stage that is yet to be given its retries.
func (s Stage[T]) Named(name string) Stage[T] { return Stage[T]{Stream: s.Stream.Named(name)} }

func processNode[T, U any](kind string, in *node, hasFunc bool, f func(context.Context, T) (U, error), opts []Option) *node {
	n := newNode(kind, roleStage, in)
	n.takes = reflect.TypeFor[T]()
	n.require(hasFunc, "the function is nil")
	configure(n, opts)
	n.open = func(st *step) error {
		(&processor[T, U]{call: f}).attach(st, newStage(st))
		return nil
	}
	return n
}

// A processor is the typed side of a stage: what to call, and where results go.
type processor[T, U any] struct {
	call func(context.Context, T) (U, error)
	send func(context.Context, T, func(error)) error // instead of call
	keep func(T) U                                   // the result of a send
	out  *port[U]
}

func (p *processor[T, U]) attach(st *step, stage *stage) {
	p.out = newPort[U](st)
	listen(st.inputs[0], func(scope Scope, v T) {
		t, reused := stage.spares.take().(*element[T, U])
		if !reused {
			t = new(element[T, U])
		}
		t.scope, t.task, t.processor, t.in = scope, t, p, v
		if !stage.submit(&t.job) {
			discard(scope)
		}
	})
}

// element is the task of a stage that has a processor.
type element[T, U any] struct {
	job
	processor *processor[T, U]
	in        T
	result    U
}

func (t *element[T, U]) input() any { return t.in }

func (t *element[T, U]) reset() { *t = element[T, U]{} }

func (t *element[T, U]) attempt(ctx context.Context, confirm func(error)) (err error) {
	if confirm != nil {
		return t.processor.send(ctx, t.in, confirm)
	}
	t.result, err = t.processor.call(ctx, t.in)
	return err
}

func (t *element[T, U]) conclude(st *step) {
	switch t.fate {
	case succeeded:
		if keep := t.processor.keep; keep != nil {
			t.result = keep(t.in)
		}
		t.processor.out.emit(t.scope, t.result)
	case givenUp:
		st.fail(t.scope, t.in, t.err, max(1, t.attempts))
	default:
		discard(t.scope)
	}
}
