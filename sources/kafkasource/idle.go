package kafkasource

import (
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/stores"
)

// idleInterval returns how long to wait before the next look for idle partitions, or zero for ever.
func (w *watcher) idleInterval() (interval time.Duration) {
	for _, s := range w.topics.stores {
		if s.clock != nil && s.clock.fromSource {
			if tenth := min(max(s.clock.IdleAfter/10, 100*time.Millisecond), 10*time.Second); interval == 0 || tenth < interval {
				interval = tenth
			}
		}
	}
	if w.allIdle {
		return 5 * interval // each look then costs two transactions on every partition, and nothing else does
	}
	return interval
}

func (w *watcher) nextLookForIdle() <-chan time.Time {
	if interval := w.idleInterval(); interval > 0 {
		return time.After(interval)
	}
	return nil
}

// findIdle lets the clocks of the main partitions that have nothing to read run on.
func (w *watcher) findIdle() error {
	assignments := maps.Clone(w.current.Load().assignments)
	maps.DeleteFunc(assignments, func(_ driver.TopicPartition, a *assignment) bool { return !a.route.isMain() })
	// The high watermark, since the records of an open transaction are yet to be read.
	query := driver.OffsetQuery{Partitions: slices.Collect(maps.Keys(assignments)), At: driver.Latest, Uncommitted: true}
	asked := time.Now()
	// Another of the watcher's calls may have waited out an outage, in which producers kept their records.
	watched := asked.Sub(w.lookedForIdle) < w.idleInterval()+lookupTimeout
	w.lookedForIdle = asked
	ends, err := lookUp(w.life.reading, w.catalog.admin.ListOffsets, query)
	w.allIdle = len(assignments) > 0
	for id, a := range assignments {
		end, answered := ends[id]
		committed := max(0, a.ledger.State().Base)
		for s, f := range a.feeds {
			f.mu.Lock()
			var clock stores.Clock
			var idle bool
			if !answered || !watched {
				f.quiet.Interrupt()
			} else if clock, idle = f.quiet.Observe(asked, end, committed, f.watermark, s.clock.Clock); idle {
				f.offer = &clock
			}
			w.allIdle = w.allIdle && idle
			offered := f.offer != nil
			if f.mu.Unlock(); offered {
				a.ledger.Wake()
			}
		}
	}
	return err
}
