package flow

import "context"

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

func attemptOf(ctx context.Context) (*attemptContext, bool) {
	c, ok := ctx.Value(attemptKey{}).(*attemptContext)
	return c, ok
}

// Attempt returns the number of the attempt that ctx belongs to, from 1. Outside
// a stage it returns 1.
func Attempt(ctx context.Context) int {
	if c, ok := attemptOf(ctx); ok {
		return c.attempt
	}
	return 1
}

// Origin returns the source record behind the element that ctx belongs to,
// whatever type the element has by now. The record must not be changed. ok is
// false if it is not an O, or if the element has no single origin, as a batch
// has not.
func Origin[O any](ctx context.Context) (origin O, ok bool) {
	if scope, found := ScopeOf(ctx); found {
		origin, ok = scope.Origin().(O)
	}
	return origin, ok
}

// ScopeOf returns the scope of the element that ctx belongs to. It is lent until
// the call returns or, for [Writer.Send], until the element is confirmed.
func ScopeOf(ctx context.Context) (Scope, bool) {
	if c, ok := attemptOf(ctx); ok {
		return c.scope, true
	}
	return Scope{}, false
}
