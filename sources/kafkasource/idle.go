package kafkasource

import (
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/stores"
)

// An idle clock costs two transactions on every partition of its store. While all the store's
// inputs are idle that is all the pipeline costs, so only one look in this many offers clocks.
const looksPerIdleOffer = 5

// idleInterval returns how often to look for idle partitions, or zero for never.
func (l storeList) idleInterval() (interval time.Duration) {
	for _, s := range l {
		if s.clock != nil && s.clock.fromSource {
			if tenth := min(max(s.clock.IdleAfter/10, 100*time.Millisecond), 10*time.Second); interval == 0 || tenth < interval {
				interval = tenth
			}
		}
	}
	return interval
}

// idleStores returns those of which the member knows that every input is idle, whoever reads it.
func (m *membership) idleStores() map[*store]bool {
	idle := map[*store]bool{}
	for _, a := range m.assignments {
		if a.state == nil || a.state.store.clock == nil {
			continue
		}
		s, heard := a.state.store, a.state.clock.load().Of
		soFar, seen := idle[s]
		if !seen {
			soFar = len(heard) == len(s.clock.inputs(nil))
		}
		idle[s] = soFar && !slices.ContainsFunc(heard, func(c stores.Clock) bool { return !c.Idle() })
	}
	return idle
}

// findIdle lets the clocks of the main partitions that have nothing to read run on.
func (w *watcher) findIdle() error {
	assignments := maps.Clone(w.current.Load().assignments)
	maps.DeleteFunc(assignments, func(_ driver.TopicPartition, a *assignment) bool { return !a.route.isMain() })
	// The high watermark, since the records of an open transaction are yet to be read.
	query := driver.OffsetQuery{Partitions: slices.Collect(maps.Keys(assignments)), At: driver.Latest, Uncommitted: true}
	asked := time.Now()
	// Another of the watcher's calls may have waited out an outage, in which producers kept their records.
	watched := asked.Sub(w.lookedForIdle) < w.topics.stores.idleInterval()+lookupTimeout
	w.lookedForIdle = asked
	ends, err := lookUp(w.life.reading, w.catalog.admin.ListOffsets, query)
	var passedOver map[*store]bool
	if w.looksForIdle++; w.looksForIdle%looksPerIdleOffer != 0 {
		passedOver = w.current.Load().idleStores()
	}
	for id, a := range assignments {
		end, answered := ends[id]
		committed := max(0, a.ledger.State().Base)
		for s, f := range a.feeds {
			f.mu.Lock()
			if !answered || !watched {
				f.quiet.Interrupt()
			} else if clock, idle := f.quiet.Observe(asked, end, committed, f.watermark, s.clock.Clock); idle && !passedOver[s] {
				f.offer = &clock
			}
			offered := f.offer != nil
			if f.mu.Unlock(); offered {
				a.ledger.Wake()
			}
		}
	}
	return err
}
