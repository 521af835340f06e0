package kafkasource

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

var errProgressLost = retry.Permanent(errors.New("the record has changed state already, and what came of that was too large to be kept with it; " +
	"to have it counted again, replay it with a repaired value"))

// emit sends a record down the pipeline. One that was shuffled, or that has been through a
// stateful step before, goes straight to that step. The bytes of m's value are its origin's.
func (d *dispatcher) emit(a *assignment, m *flow.Message[kafka.Record], kept *clientBytes) bool {
	if len(d.stores) > 0 {
		parcel, origin, err := d.parcelOf(a, &m.Value, m.Position)
		switch {
		case err != nil:
			d.life.fail(fmt.Errorf("%v: %w", m.Value, err)) // so that Send abandons it
		case parcel.Kind != 0:
			parcel.Err = cmp.Or(m.Err, parcel.Err)
			return d.stores.named(parcel.Store).step.Entry.Send(a.pipeline, flow.Message[keyed.Parcel]{
				Value: parcel, Origin: origin, Key: m.Key, Position: m.Position, Resumption: m.Resumption,
			})
		case a.route.isShuffle(): // it held only clocks
			a.guard.settle(m.Position, flow.Outcome{Settled: true, Filtered: true})
			a.ledger.Settle(m.Position, ledger.Succeeded)
			return d.life.reading.Err() == nil
		}
	}
	kept.own(&m.Value)
	return d.out.Send(a.pipeline, *m)
}

// parcelOf returns the zero parcel for a record that starts at the source, and for clocks, which it enters.
func (d *dispatcher) parcelOf(a *assignment, record *kafka.Record, offset int64) (_ keyed.Parcel, origin any, _ error) {
	if a.route.isShuffle() {
		shuffled, encoded, err := stores.SplitShuffled(record.Value)
		if shuffled.Clocks != nil {
			a.state.clock.hear(offset, shuffled.Clocks)
			return keyed.Parcel{}, nil, nil
		}
		if a.setFlushed(false); encoded != nil {
			origin = &shuffledOrigin{d.life.group, encoded}
		}
		return keyed.Parcel{Kind: keyed.Shuffled, Store: a.route.store.step.Name, Key: string(record.Key), Data: shuffled.Element, Stamp: shuffled.Stamp, Extra: shuffled.Extra}, origin, err
	}
	if len(record.Headers) == 0 {
		return keyed.Parcel{}, nil, nil
	}
	parcel, signed, err := stores.DecodeProgress(record, func(name string) []byte {
		if s := d.stores.named(name); s != nil {
			return s.Secret
		}
		return nil
	})
	if !signed {
		return keyed.Parcel{}, nil, err
	}
	if len(parcel.Data) == 0 {
		parcel.Err = errProgressLost
	}
	plain := *record
	plain.Headers = stores.WithoutProgress(record.Headers)
	return parcel, plain, nil
}

// outcomeOf counts a record as failed, which drops its other outputs, only if ExactlyOnce was asked
// for or the record can come back to make them again.
func (a *assignment) outcomeOf(offset int64, outcome flow.Outcome, forState bool) ledger.Outcome {
	if outcome.Failed {
		_, returns := a.returning.LoadAndDelete(offset)
		outcome.Failed = returns || !forState
	}
	return outcomeOf(outcome)
}

// progress implements [link.Source.Progress].
func (l storeList) progress(scope flow.Scope, letter *kafka.Record, brief bool) (kafka.Header, bool) {
	if p := scope.Partition(); p != nil {
		if a, ours := p.Info().(*assignment); ours {
			a.returning.Store(scope.Position(), true)
		}
	}
	parcel := *scope.Local[keyed.Parcel]()
	s := l.named(parcel.Store) // no two of a run have one name
	if s == nil {
		return kafka.Header{}, false
	}
	if brief {
		parcel.Data = nil
	}
	return stores.EncodeProgress(parcel, s.Secret, letter), true
}
