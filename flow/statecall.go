package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/retry"
)

// A stateCall is the task of one element or timer in a stateful step.
type stateCall[T, U any] struct {
	job
	owner *stateful[T, U]
	kind  keyed.Kind
	final bool
	key   string
	stamp keyed.Stamp
	in    T
	// row is a timer's, as it was last loaded.
	row     keyed.Row
	results []U
}

// newCall returns an empty call, which it may have used before. It is safe for concurrent use.
func (s *stateful[T, U]) newCall(kind keyed.Kind, key string, stamp keyed.Stamp) *stateCall[T, U] {
	t, reused := s.spareCalls.Get().(*stateCall[T, U])
	if !reused {
		t = new(stateCall[T, U])
	}
	t.owner, t.task, t.kind, t.key, t.stamp = s, t, kind, key, stamp
	return t
}

func (t *stateCall[T, U]) recycle() {
	spares := &t.owner.spareCalls
	*t = stateCall[T, U]{}
	spares.Put(t)
}

// A rowView is what an attempt has of its key's rows. It is lent for the attempt alone, so
// that the calls which wait stay small.
type rowView struct {
	keyed.Call
	scope Scope
}

func (s *stateful[T, U]) borrowView(scope Scope) *rowView {
	view, reused := s.spareViews.Get().(*rowView)
	if !reused {
		view = s.newView()
	}
	view.scope = scope
	return view
}

func (s *stateful[T, U]) newView() *rowView {
	view := new(rowView)
	view.Load = func(key string) (keyed.Row, error) { return s.load(view.scope, key) }
	return view
}

func (s *stateful[T, U]) returnView(view *rowView) {
	clear(view.Changes)
	view.Key, view.Changes, view.scope = "", view.Changes[:0], Scope{}
	s.spareViews.Put(view)
}

func (t *stateCall[T, U]) input() any {
	if t.kind != keyed.Timer {
		return t.in
	}
	input, _ := apply(func(row keyed.Row) any { return t.owner.program.Describe(t.key, row) }, t.row) // a codec may panic
	return input
}

func (t *stateCall[T, U]) attempt(ctx context.Context, _ func(error)) (err error) {
	var results []U
	view := t.owner.borrowView(t.scope)
	defer t.owner.returnView(view)
	call := &view.Call
	call.Key, call.Stamp, call.Now, call.Final = t.key, t.stamp, t.now(), t.final
	switch t.kind {
	case keyed.Called:
		return nil // its results are those of an earlier pass
	case keyed.Timer:
		results, err = t.wake(ctx, call)
	default:
		results, err = t.owner.program.Element(ctx, call, t.in)
	}
	if err != nil {
		return err
	}
	return t.keep(call.Changes, results)
}

// now returns the store's time.
func (t *stateCall[T, U]) now() int64 {
	switch {
	case t.owner.program.Clock == nil:
		return time.Now().UnixMilli()
	case t.kind == keyed.Timer:
		return t.stamp.Time
	case t.kind == keyed.Called:
		return keyed.Never
	}
	return t.owner.keeper.Watermark(t.scope)
}

func (s *stateful[T, U]) load(scope Scope, key string) (keyed.Row, error) {
	row, err := s.keeper.Load(scope, key)
	if layout := &s.program.Layout; layout.Expiry > 0 && layout.Expired(row, time.Now().UnixMilli()) {
		return keyed.Row{}, err
	}
	return row, err
}

// isDue is false if an element has moved the timer since it was found.
func (t *stateCall[T, U]) isDue(now int64) bool {
	return t.row.WakeAt != 0 && (t.row.WakeAt <= now || t.final)
}

func (t *stateCall[T, U]) wake(ctx context.Context, call *keyed.Call) (_ []U, err error) {
	program := &t.owner.program
	switch t.row, err = t.owner.keeper.Load(t.scope, t.key); {
	case err != nil:
	case program.Expired(t.row, call.Now):
		call.Save(t.key, keyed.Row{})
	case t.isDue(call.Now):
		return program.Timer(ctx, call, t.row)
	}
	return nil, err
}

// keep makes a call's changes, unless something about the call cannot be stored.
func (t *stateCall[T, U]) keep(changes []keyed.Change, results []U) (err error) {
	s := t.owner
	var outputs []byte
	if s.notesOutputs && t.scope.described() != nil && len(results) > 0 {
		// Now, because later steps may change them.
		if outputs, err = s.outputs.Encode(results); err != nil {
			return retry.Permanent(fmt.Errorf("the results cannot be encoded, as they must be in case the record fails later: %w", err))
		}
	}
	if err := s.keeper.Save(t.scope, changes); err != nil {
		return err
	}
	if t.results = results; outputs != nil {
		*t.scope.Local[keyed.Parcel]() = keyed.Parcel{Kind: keyed.Called, Store: s.step.state.Name, Data: outputs}
	}
	return nil
}

func (t *stateCall[T, U]) conclude(st *step) {
	switch t.fate {
	case succeeded:
		for _, u := range t.results {
			t.owner.out.emit(t.scope, u)
		}
	case givenUp:
		if t.kind == keyed.Timer {
			if err := t.spendTimer(); err != nil && !t.scope.Revoked() {
				st.stop(err)
			}
		}
		st.fail(t.scope, t.input(), t.err, max(1, t.attempts))
	default:
		discard(t.scope)
	}
}

// spendTimer keeps a timer that was given up from firing again. The job still has its key.
func (t *stateCall[T, U]) spendTimer() (err error) {
	keeper := &t.owner.keeper
	if t.row, err = keeper.Load(t.scope, t.key); err != nil || !t.isDue(t.now()) {
		return err
	}
	spent := t.row
	spent.WakeAt = 0
	return keeper.Save(t.scope, []keyed.Change{{Key: t.key, Row: spent}})
}
