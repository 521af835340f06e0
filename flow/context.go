package flow

import (
	"context"
	"time"
)

// attemptContext is the context of one call in a stage.
type attemptContext struct {
	context.Context
	scope   Scope
	attempt int
}

type attemptKey struct{}

func (c *attemptContext) Value(key any) any {
	if key == (attemptKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// firstAttempt is a record as the context of a first attempt under its own key, so
// that the usual call needs no attemptContext.
type firstAttempt record

func (c *firstAttempt) Deadline() (time.Time, bool) { return (*record)(c).ctx().Deadline() }
func (c *firstAttempt) Done() <-chan struct{}       { return (*record)(c).ctx().Done() }
func (c *firstAttempt) Err() error                  { return (*record)(c).ctx().Err() }

func (c *firstAttempt) Value(key any) any {
	if key == (attemptKey{}) {
		return c
	}
	return (*record)(c).ctx().Value(key)
}

// String keeps the record out of a log that prints the context.
func (c *firstAttempt) String() string { return "flow.Attempt(1)" }

func attemptOf(ctx context.Context) (scope Scope, attempt int) {
	switch c := ctx.Value(attemptKey{}).(type) {
	case *firstAttempt:
		return Scope{(*record)(c), c.key}, 1
	case *attemptContext:
		return c.scope, c.attempt
	}
	return Scope{}, 1
}

// Attempt returns the number of the attempt that ctx belongs to, from 1. Outside
// a stage it returns 1.
func Attempt(ctx context.Context) int {
	_, attempt := attemptOf(ctx)
	return attempt
}

// Origin returns the source record behind the element that ctx belongs to,
// whatever type the element has by now. The record must not be changed. ok is
// false if it is not an O, or if the element has no single origin, as a batch
// has not.
func Origin[O any](ctx context.Context) (origin O, ok bool) {
	if scope, found := ScopeOf(ctx); found {
		origin, ok = scope.OriginAs[O]()
	}
	return origin, ok
}

// ScopeOf returns the scope of the element that ctx belongs to. It is lent until
// the call returns or, for [Writer.Send], until the element is confirmed.
func ScopeOf(ctx context.Context) (Scope, bool) {
	scope, _ := attemptOf(ctx)
	return scope, scope.rec != nil
}
