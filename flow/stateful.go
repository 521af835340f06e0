package flow

import (
	"errors"
	"fmt"
	"sync"

	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/retry"
)

// A stateful runs a program within one run. Its fields are set before the run starts.
type stateful[T, U any] struct {
	program keyed.Program[T, U]
	step    *step
	stage   *stage
	out     *port[U]
	keeper  keyed.Keeper[Scope]

	elements *keyed.Codec[T]
	outputs  *keyed.Codec[[]U]
	// notesOutputs is true if a record may fail after its call, and come back.
	notesOutputs bool
	// notesElements is true if one that fails before its call must not start over either,
	// since some of its other work is committed.
	notesElements bool

	// spareCalls are not among the stage's spares, as elements and timers may come from different segments.
	spareCalls sync.Pool
	spareViews sync.Pool
}

func openStateful[T, U any](program keyed.Program[T, U]) func(*step) error {
	return func(st *step) error {
		s := &stateful[T, U]{program: program, step: st, stage: newStage(st), out: newPort[U](st)}
		listen(st.inputs[0], func(scope Scope, v T) { s.take(scope, v, program.Clock != nil) })
		if st.state.Keeper == nil {
			Env{st}.CheckLedgers(refuseForgetting)
			s.keeper = keepInMemory(st, s.receive)
		} else {
			s.attach(*st.state.Keeper)
		}
		return nil
	}
}

// refuseForgetting refuses to keep state in memory behind a source that is no log.
func refuseForgetting(ledger Ledger) error {
	if ledger.Settle == nil || ledger.Pin != nil {
		return nil
	}
	return errors.New("its source acknowledges messages but cannot store state, so a restart would lose what they added; " +
		"keep the state in a database, or write the elements to a Kafka topic first")
}

func (s *stateful[T, U]) attach(keeper keyed.Keeper[Scope]) {
	st := s.step
	s.keeper, s.elements, s.outputs = keeper, keyed.JSON[T](), keyed.JSON[[]U]()
	s.notesOutputs = len(st.catchers) > 0
	s.notesElements = s.notesOutputs && !takesWholeRecords(st)
	source := st.sources[0]
	st.state.Entry = &Emitter[keyed.Parcel]{
		Env: Env{source}, entry: st, out: &port[keyed.Parcel]{emit: s.receive},
		pause: source.pause, segment: source.segment, intake: st.run.intake,
	}
	inputEnded := st.inputEnded
	st.inputEnded = func(slot int) {
		// What is in the shuffle would be left there, or be dropped if another branch reads on.
		if early := source.cancelled.Load() || !source.hasEnded(); early && !st.cancelled.Load() && st.run.intake.Err() == nil {
			st.stop(errEndsEarly)
		}
		inputEnded(slot)
	}
}

// take sends an element on its way to its key's call. If it comes in the order of its
// partition, it moves that partition's clock.
func (s *stateful[T, U]) take(scope Scope, v T, inOrder bool) {
	if inOrder && scope.Partition() == nil {
		s.step.stop(errors.New("event time needs single records, but this element is made of several; move the step before the Batch or Zip"))
	}
	if err := guard(func() error { return s.route(scope, v, inOrder && scope.Partition() != nil) }); err != nil {
		s.step.fail(scope, v, retry.Permanent(err), 1)
	}
}

func (s *stateful[T, U]) route(scope Scope, v T, ticks bool) error {
	at := keyed.Reading{Step: s.step.name, Origin: scope.described(), Position: scope.Position(), Watermark: keyed.Never}
	if ticks {
		at.Watermark, at.Marks, ticks = s.keeper.Clock(scope)
	}
	to, err := s.program.Route(at, v)
	if err == nil && !to.Drop {
		err = s.forward(scope, to, v)
	}
	if err == nil && ticks {
		s.keeper.Tick(scope, to.Watermark)
	}
	return err
}

func (s *stateful[T, U]) forward(scope Scope, to keyed.Routing, v T) error {
	if s.keeper.Shuffle != nil {
		element, err := s.elements.Encode(v)
		if err != nil {
			return fmt.Errorf("the element cannot be encoded for the shuffle: %w", err)
		}
		// A timer is no record, and the members of a batch are counted here.
		to.Extra = scope.rec.flags.Or(flagCounted)&flagCounted != 0 || scope.rec.isTimer() || scope.rec.joined() != nil
		return s.keeper.Shuffle(scope, to, element)
	}
	order, err := s.keeper.Place(scope, to.Key)
	if err == nil {
		t := s.newCall(0, to.Key, to.Stamp)
		t.in = v
		s.submit(scope.WithKey(Key(order)), t)
	}
	return err
}

// receive gets what the keeper hands to this step alone.
func (s *stateful[T, U]) receive(scope Scope, parcel keyed.Parcel) {
	t := s.newCall(parcel.Kind, parcel.Key, parcel.Stamp)
	t.final = parcel.Final
	if parcel.Kind != keyed.Shuffled && s.step.run.guarded() {
		scope.rec.mark(flagFiltered) // it skips steps that its partition's records run, so it is no witness for those
	}
	if parcel.Kind == keyed.Timer {
		s.submit(scope, t)
		return
	}
	if parcel.Extra {
		scope.rec.mark(flagCounted)
	}
	if parcel.Kind != keyed.Shuffled || s.notesElements {
		progress := scope.Local[keyed.Parcel]()
		if *progress = parcel; parcel.Kind == keyed.Shuffled {
			progress.Kind = keyed.Uncalled
		}
	}
	err := guard(func() (err error) {
		if parcel.Kind == keyed.Called {
			t.results, err = s.outputs.Decode(parcel.Data)
		} else {
			t.in, err = s.elements.Decode(parcel.Data)
		}
		return err
	})
	switch {
	case parcel.Err != nil:
		s.step.fail(scope, t.in, parcel.Err, 1)
	case err != nil:
		err = fmt.Errorf("what an earlier build left for this step does not decode; make its types read it: %w", err)
		s.step.fail(scope, parcel.Data, retry.Permanent(err), 1)
	case parcel.Kind == keyed.Uncalled:
		s.take(scope, t.in, false)
	default:
		s.submit(scope, t)
	}
}

func (s *stateful[T, U]) submit(scope Scope, t *stateCall[T, U]) {
	t.scope = scope
	if !s.stage.submit(&t.job) {
		discard(scope)
	}
}
