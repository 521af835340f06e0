package flow

import (
	"context"
	"sync/atomic"
	"time"
)

// A clock tells the time since a run began, which is cheaper to read and to keep
// than a time.Time.
type clock struct {
	epoch  time.Time
	cached atomic.Int64 // zero once it has expired
}

const coarseness = 10 * time.Millisecond

// newClock starts at 1 ns, so that zero can mean "never".
func newClock() *clock { return &clock{epoch: time.Now().Add(-1)} }

func (c *clock) now() time.Duration { return time.Since(c.epoch) }

// coarse is now as of a moment ago, at the cost of one load.
func (c *clock) coarse() time.Duration {
	if cached := c.cached.Load(); cached != 0 {
		return time.Duration(cached)
	}
	now := c.now()
	if c.cached.CompareAndSwap(0, int64(now)) {
		time.AfterFunc(coarseness, func() { c.cached.Store(0) })
	}
	return now
}

// beginPass notes, for observers, that st is handing an element to the steps fused
// to it. It is called inside st's segment.
func (st *step) beginPass() {
	if st.run.observed {
		if now := int64(st.run.clock.coarse()); st.passing.Load() != now {
			st.passing.Store(now)
		}
	}
}

// endPass ends one pass, or several in a row.
func (st *step) endPass() {
	if st.run.observed {
		st.passing.Store(0)
	}
}

// A watchedCall is a call in an observed run. As a context it is the call's, and
// Eject can cancel it. Few calls ask for Done, so only those pay for that.
type watchedCall struct {
	context.Context
	began time.Duration
	inner atomic.Pointer[cancelable]
}

func newWatchedCall(ctx context.Context, scope Scope, began time.Duration) *watchedCall {
	var c *watchedCall
	if a := scope.rec.annex.Load(); a != nil {
		c = a.spareCall.Swap(nil)
	}
	if c == nil {
		c = new(watchedCall)
	}
	c.Context, c.began = ctx, began
	return c
}

// began returns when the call that is about to be made for j began, if anyone will ask.
func (s *stage) began(j *job) time.Duration {
	switch run := s.step.run; {
	case j.call != nil:
		return j.call.began
	case run.hooks.Attempted != nil:
		return run.clock.now()
	}
	return 0
}

type cancelable struct {
	context.Context
	cancel context.CancelFunc
}

// cancelledUnseen stands for a context that was cancelled before Done was asked for.
var cancelledUnseen = func() *cancelable {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return &cancelable{ctx, cancel}
}()

func (c *watchedCall) Done() <-chan struct{} {
	if c.inner.Load() == nil {
		ctx, cancel := context.WithCancel(c.Context)
		if !c.inner.CompareAndSwap(nil, &cancelable{ctx, cancel}) {
			cancel()
		}
	}
	return c.inner.Load().Done()
}

func (c *watchedCall) Err() error {
	inner := c.inner.Load()
	if inner == nil {
		if c.Context.Err() == nil {
			return nil
		}
		c.Done() // so that the answer can never change
		inner = c.inner.Load()
	}
	return inner.Err()
}

func (c *watchedCall) Value(key any) any {
	if inner := c.inner.Load(); inner != nil && inner != cancelledUnseen {
		return inner.Value(key)
	}
	return c.Context.Value(key)
}

func (c *watchedCall) cancel() {
	if c.Context.Err() != nil {
		c.Done() // keeps a timeout from looking like a cancellation
	}
	if !c.inner.CompareAndSwap(nil, cancelledUnseen) {
		c.inner.Load().cancel()
	}
}
