package flowtest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
)

// lagger passes each element on when the next of its partition arrives. Each of
// its faults breaks one rule.
type lagger struct {
	fault string
	pins  bool
}

type lagging struct {
	scope flow.Scope
	value int
}

func (l lagger) Open(_ context.Context, out *flow.Outlet[int]) (flow.Inlet[int], error) {
	held := map[*flow.Partition]lagging{}
	flush := func(p *flow.Partition) {
		last, ok := held[p]
		if !ok {
			return
		}
		delete(held, p)
		out.Emit(last.scope, last.value)
		if l.fault != "never releases" && l.fault != "never holds" {
			last.scope.Release()
		}
	}
	if l.fault == "leaks a goroutine" {
		go func() { <-make(chan struct{}) }()
	}
	return flow.Inlet[int]{
		Element: func(scope flow.Scope, v int) {
			flush(scope.Partition())
			switch {
			case l.pins:
				scope = scope.Pin(nil)
			case l.fault != "never holds":
				scope.Hold()
			}
			held[scope.Partition()] = lagging{scope, v}
		},
		End: func() {
			for p, last := range held {
				if l.fault == "abandons at the end" {
					last.scope.Abandon()
					delete(held, p)
				}
				flush(p)
			}
			if l.fault != "never ends" {
				out.End()
			}
		},
		Changed: func(p *flow.Partition) {
			last, ok := held[p]
			if !ok || !p.Revoked() || l.fault == "ignores revocation" {
				return
			}
			delete(held, p)
			if l.fault == "settles what is revoked" {
				last.scope.Release()
			} else {
				last.scope.Abandon()
			}
		},
	}, nil
}

func (l lagger) build(s flow.Stream[int]) flow.Stream[int] {
	if l.fault == "swallows failures" {
		s = s.OnErrorResume(flow.Skip())
	}
	return s.Via(l)
}

var inputs = []int{1, 2, 3, 4, 5, 6, 7}

func TestCheckPassesSoundOperators(t *testing.T) {
	t.Run("holding", func(t *testing.T) { Check(t, lagger{}.build, inputs...) })
	t.Run("pinning", func(t *testing.T) { Check(t, lagger{pins: true}.build, inputs...) })
	t.Run("ending early", func(t *testing.T) {
		Check(t, func(s flow.Stream[int]) flow.Stream[int] { return s.Take(3) }, inputs...)
	})
	t.Run("joining", func(t *testing.T) {
		Check(t, func(s flow.Stream[int]) flow.Stream[[]int] { return s.Batch(4, time.Second) }, inputs...)
	})
	t.Run("waiting", func(t *testing.T) {
		slow := func(context.Context, int) error { time.Sleep(time.Second); return nil }
		Check(t, func(s flow.Stream[int]) flow.Stream[int] { return s.Do(slow).Stream }, inputs...)
	})
}

func TestCheckCatchesBrokenOperators(t *testing.T) {
	for _, tc := range []struct {
		operator   lagger
		rule, says string
	}{
		{lagger{fault: "never releases"}, "source ends", "are still held"},
		{lagger{fault: "never releases", pins: true}, "source ends", "a pin on partition"},
		{lagger{fault: "never holds"}, "source ends", "committed before the sink"},
		{lagger{fault: "never ends"}, "source ends", "call Outlet.End"},
		{lagger{fault: "abandons at the end"}, "source ends", "left uncommitted"},
		{lagger{fault: "leaks a goroutine"}, "source ends", "a goroutine outlived"},
		{lagger{fault: "swallows failures"}, "earlier step fails", "pass failures on"},
		{lagger{fault: "never releases"}, "later step fails", "are still held"},
		{lagger{fault: "ignores revocation"}, "partition is revoked", "are still held"},
		{lagger{fault: "ignores revocation"}, "run is cancelled", "are still held"},
		{lagger{fault: "ignores revocation"}, "failure is unhandled", "are still held"},
		{lagger{fault: "ignores revocation"}, "later step takes one", "are still held"},
		{lagger{fault: "settles what is revoked"}, "partition is revoked", "are lost"},
		{lagger{fault: "settles what is revoked", pins: true}, "run is cancelled", "are lost"},
	} {
		t.Run(tc.operator.fault+"/"+tc.rule, func(t *testing.T) {
			var err error
			for _, rule := range rules[int, int]() {
				if rule.name == tc.rule {
					err = rule.check(t, tc.operator.build, inputs)
				}
			}
			if err == nil || !strings.Contains(err.Error(), tc.says) {
				t.Errorf("got %v, want an error that says %q", err, tc.says)
			}
		})
	}
}
