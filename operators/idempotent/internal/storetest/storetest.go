// Package storetest checks the promises that every idempotency store makes.
package storetest

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

// A Step is a function of elements that are their own ids.
type Step = func(context.Context, string) error

// ID returns the id of such an element.
func ID(id string) string { return id }

// Run checks a store that has no marks. once wraps a step with it.
func Run(t *testing.T, once func(Step) Step) {
	t.Helper()
	t.Run("concurrent duplicates give one effect, though first calls fail", func(t *testing.T) { duplicates(t, once) })
	t.Run("a duplicate does not succeed before the running call", func(t *testing.T) { waiting(t, once) })
	t.Run("a cancelled call leaves no mark", func(t *testing.T) { cancelled(t, once) })
	t.Run("ids are exact bytes", func(t *testing.T) { ids(t, once) })
}

func duplicates(t *testing.T, once func(Step) Step) {
	t.Helper()
	var deliveries []string
	for i := range 80 {
		deliveries = append(deliveries, "order-"+strconv.Itoa(i/8))
	}
	var mu sync.Mutex
	calls := map[string]int{}
	done, err := flow.Of(deliveries...).Do(once(func(_ context.Context, id string) error {
		time.Sleep(time.Millisecond) // lets the duplicates overlap
		mu.Lock()
		defer mu.Unlock()
		switch calls[id]++; calls[id] {
		case 1:
			return errors.New("busy")
		case 2:
			panic("broken")
		}
		return nil
	}), flow.Workers(8)).RetryWithBackoff(retry.Fixed(time.Millisecond)).Collect(t.Context(), flow.Logger(slog.New(slog.DiscardHandler)))
	if err != nil || len(done) != len(deliveries) {
		t.Fatalf("%d passed, with error %v", len(done), err)
	}
	for _, id := range deliveries {
		if calls[id] != 3 {
			t.Fatalf("%s had %d calls, want two that fail and one that succeeds", id, calls[id])
		}
	}
}

func waiting(t *testing.T, once func(Step) Step) {
	t.Helper()
	err := once(func(_ context.Context, id string) error {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if once(func(context.Context, string) error { t.Error("two calls ran at once"); return nil })(ctx, id) == nil {
			t.Error("the duplicate succeeded")
		}
		return nil
	})(t.Context(), "slow")
	if err != nil {
		t.Error(err)
	}
}

func cancelled(t *testing.T, once func(Step) Step) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := once(func(ctx context.Context, _ string) error { cancel(); return ctx.Err() })(ctx, "stopped"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	called := false
	if err := once(func(context.Context, string) error { called = true; return nil })(t.Context(), "stopped"); err != nil || !called {
		t.Errorf("called again: %v, with error %v", called, err)
	}
}

func ids(t *testing.T, once func(Step) Step) {
	t.Helper()
	calls := 0
	step := once(func(context.Context, string) error { calls++; return nil })
	distinct := []string{"a", "A", "a ", "a\x00", "a\x00b", "\xff", "\xfe", `\x61`, "1", "1.0", "it's", strings.Repeat("x", 1024)}
	for _, id := range append(distinct, distinct...) {
		if err := step(t.Context(), id); err != nil {
			t.Errorf("%q: %v", id, err)
		}
	}
	for _, id := range []string{"", strings.Repeat("x", 1025)} {
		if err := step(t.Context(), id); !retry.IsPermanent(err) {
			t.Errorf("an id of %d bytes: got %v, want a permanent error", len(id), err)
		}
	}
	if calls != len(distinct) {
		t.Errorf("%d calls for %d ids", calls, len(distinct))
	}
}
