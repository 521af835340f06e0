package operators

import (
	"context"
	"errors"

	"github.com/eddy/eddy/flow"
)

// SkipFirst drops the first n elements of each run, whatever their partition. They
// count as done and are committed, so on Kafka each restart drops n more. SkipFirst
// refuses an exactly-once source.
func SkipFirst[T any](n int) flow.Operator[T, T] {
	return flow.OperatorFunc[T, T](func(_ context.Context, out *flow.Outlet[T]) (flow.Inlet[T], error) {
		left := n
		element := func(scope flow.Scope, v T) {
			if left > 0 {
				left--
			} else {
				out.Emit(scope, v)
			}
		}
		return flow.Inlet[T]{Element: element}, errors.Join(
			need(n >= 0, "operators.SkipFirst(%d): the count cannot be negative", n),
			refuseExactlyOnce(out.Env, "each run counts anew, so results would depend on restarts"))
	})
}

// TakeWhile passes elements on until keep turns one down, and ends the stream
// there. That element and the later ones are beyond the cut, as with
// [flow.Stream.Take]: unless another branch reads them, they stay uncommitted.
func TakeWhile[T any](keep func(T) bool) flow.Operator[T, T] {
	return flow.OperatorFunc[T, T](func(_ context.Context, out *flow.Outlet[T]) (flow.Inlet[T], error) {
		element := func(scope flow.Scope, v T) {
			if !keep(v) {
				out.End() // so that Emit turns the element away
			}
			out.Emit(scope, v)
		}
		return flow.Inlet[T]{Element: element}, need(keep != nil, "the function is nil")
	})
}
