package kafkasource

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/accumulator"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/statecache"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
)

// A statePartition holds the committed rows that an assignment owns. Those that are not committed
// yet are in the ledger. It is safe for concurrent use.
type statePartition struct {
	store *store
	cache *statecache.Cache
	// changelog is the partition that the cache is a copy of.
	changelog driver.TopicPartition
	// restored is false until the cache has all that was committed. No record or timer is sent before.
	restored atomic.Bool
	closed   atomic.Bool
	// unrestored is how many offsets are left to read until then.
	unrestored atomic.Int64
	// flushing is true once a backfill's input has ended, and flushed while no timer is left after that.
	flushing, flushed atomic.Bool
	clock             mergedClock
	// passing is the watermark that is next to be passed on. It belongs to the goroutine that fires the timers.
	passing int64
}

func (s *store) newPartition(partition int32) *statePartition {
	p := &statePartition{store: s, cache: s.budget.NewCache(), changelog: driver.TopicPartition{Topic: s.changelog, Partition: partition}}
	p.clock.committed.Watermark, p.passing = keyed.Never, keyed.Never
	return p
}

// restoring is false of a nil partition.
func (p *statePartition) restoring() bool { return p != nil && !p.restored.Load() }

func (p *statePartition) close() {
	if p != nil {
		p.closed.Store(true)
		_ = p.cache.Close() // its file is of no more use
	}
}

// apply enters a committed record of the changelog. Once the partition is closed it does nothing.
func (p *statePartition) apply(r *kafka.Record) error {
	row, err := stores.DecodeRow(r.Value)
	switch {
	case err != nil:
		err = fmt.Errorf("%v: %w", r, err)
	case p.store.clock != nil && string(r.Key) == stores.ClockKey:
		var clocks stores.Clocks
		if clocks, err = stores.DecodeClocks(r.Value); err == nil {
			p.clock.store(clocks, p.restoring())
		}
	case r.Value == nil:
		err = p.cache.Delete(string(r.Key))
	default:
		err = p.cache.Put(string(r.Key), r.Value, p.store.step.Due(row))
	}
	return p.explain(err)
}

// explain returns nil for the error of a closed cache.
func (p *statePartition) explain(err error) error {
	switch {
	case err == nil || errors.Is(err, statecache.ErrClosed):
		return nil
	case errors.Is(err, stores.ErrFormat):
		return fmt.Errorf("store %q: %w", p.store.step.Name, err)
	}
	return fmt.Errorf("store %q: %w; nothing is lost: make room there, or name another directory with kafkasource.StateCache", p.store.step.Name, err)
}

// A keeper stages a store's shuffle records and changes in the source's transactions. It is safe
// for concurrent use.
type keeper struct {
	*store
	life      *lifetime
	committer *committer
	info      *link.Source
}

func (k keeper) attach() {
	k.step.Keeper = &keyed.Keeper[flow.Scope]{Load: k.load, Save: k.save, Clock: k.readClock, Tick: k.tick, Watermark: k.watermark}
	if k.Source != "" {
		k.step.Keeper.Place = k.place
	} else {
		k.step.Keeper.Shuffle = k.shuffle
	}
}

func assignmentOf(scope flow.Scope) *assignment {
	a, _ := scope.Partition().Info().(*assignment) // a stateful step has no other source
	return a
}

func (k keeper) shuffle(scope flow.Scope, to keyed.Routing, element []byte) error {
	if to.Key == stores.ClockKey {
		return errors.New("its key is reserved for the store's clock")
	}
	value := stores.Shuffled{Element: element, Stamp: to.Stamp, Extra: to.Extra}
	if origin, ok := scope.OriginAs[kafka.Record](); ok {
		if k.info.StampShuffled != nil {
			origin.Headers = k.info.StampShuffled(scope, origin.Headers)
		}
		value.Origin = &origin
	}
	r := kafka.Record{Topic: k.owner, Key: []byte(to.Key), Value: value.Encode()}
	r.Partition = accumulator.JavaPartition(r.Key, k.Partitions)
	if err := k.committer.stageAsIs(scope, &link.Output{Step: k.owner, Record: r, Recovery: value.Origin == nil && !hasOrigin(scope)}); err != nil {
		return driver.Refused(r.Topic, err)
	}
	return nil
}

func (k keeper) place(scope flow.Scope, key string) (uint64, error) {
	a := assignmentOf(scope)
	order := uint64(a.flowKey(offsets.RecordKey([]byte(key))))
	if k.step.Local {
		return order, nil
	}
	origin, _ := scope.OriginAs[kafka.Record]()
	if origin.Key == nil || string(origin.Key) != key {
		return 0, fmt.Errorf("store %q has state.Partitioned, but the record's key is not the store's; remove the option", k.step.Name)
	}
	if home := accumulator.JavaPartition(origin.Key, k.Partitions); home != a.id.Partition {
		return 0, fmt.Errorf("store %q has state.Partitioned, but the record's key belongs in partition %d; "+
			"produce with Java's partitioner (murmur2_random), or remove the option", k.step.Name, home)
	}
	return order, nil
}

func (k keeper) load(scope flow.Scope, key string) (keyed.Row, error) {
	a := assignmentOf(scope)
	value, changed := a.ledger.ReadState(scope.Position(), key)
	if !changed {
		var err error
		if value, _, err = a.state.cache.Get(key); err != nil {
			// Either the partition is gone or the run stops, so the element does not count as failed.
			if fault := a.state.explain(err); fault != nil {
				k.life.fail(fault)
			}
			return keyed.Row{}, err
		}
	}
	return stores.DecodeRow(value)
}

func (k keeper) save(scope flow.Scope, changes []keyed.Change) (err error) {
	if len(changes) == 0 {
		return nil
	}
	var room [2]link.Output
	a, outputs := assignmentOf(scope), room[:0]
	for _, change := range changes {
		r := kafka.Record{Topic: k.changelog, Partition: a.id.Partition, Key: []byte(change.Key), Value: stores.EncodeRow(change.Row)}
		outputs, err = append(outputs, link.Output{Step: k.changelog, Record: r}), cmp.Or(err, k.committer.txn.Check(r))
	}
	if err == nil {
		err = a.ledger.WriteState(scope.Position(), outputs)
	}
	if err != nil {
		return driver.Refused(k.changelog, err)
	}
	return nil
}

func (k keeper) readClock(scope flow.Scope) (watermark int64, marks map[string]int64, ok bool) {
	a := assignmentOf(scope)
	if _, isTimer := keyed.TimerAt(scope.Position()); isTimer || !a.route.isMain() || a.feeds[k.store] == nil {
		return keyed.Never, nil, false
	}
	f := a.feeds[k.store]
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.watermark, a.inherited, true
}

func (k keeper) tick(scope flow.Scope, watermark int64) {
	a := assignmentOf(scope)
	a.ledger.Tick(scope.Position(), k.clockMark, watermark)
	f := a.feeds[k.store]
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watermark, f.offer = watermark, nil
	f.quiet.Interrupt()
}

func (k keeper) watermark(scope flow.Scope) int64 {
	return assignmentOf(scope).state.clock.load().Watermark
}

// cacheChanges enters the changes that a transaction has committed. Until the ledger hears of
// that, it answers for their keys, so no call can see the cache half way.
func (m *membership) cacheChanges(of storeList, outputs []*driver.Output) error {
	for _, s := range of {
		for _, o := range outputs {
			if o.Record.Topic != s.changelog {
				continue
			}
			if a := m.assignments[driver.TopicPartition{Topic: s.owner, Partition: o.Record.Partition}]; a != nil {
				if err := a.state.apply(&o.Record); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
