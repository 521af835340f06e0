package kafkasource

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/admin"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wait"
)

const (
	backfillInterval = 50 * time.Millisecond
	endsInterval     = time.Second
	endsTimeout      = 5 * time.Second
	topicIDsInterval = 5 * time.Second
)

// A watcher asks the cluster for what polling does not tell. It belongs to one goroutine.
type watcher struct {
	life      *lifetime
	topics    *topics
	catalog   *catalog
	current   *currentMembership
	backfill  *backfill
	retention *retention
	wantsEnds func() bool

	endsInDoubt, storesInDoubt bool
	// partitions holds the main topics' counts in the last answer.
	partitions map[string]int
	// lookedForIdle is when findIdle last asked, and looksForIdle how often it has.
	lookedForIdle time.Time
	looksForIdle  int
}

func (w *watcher) run() {
	var backfill, topics, stores, trims, idle <-chan time.Time
	refresh := func() error { return w.topics.refresh(w.life.reading, w.catalog.addNew) }
	if w.backfill != nil {
		backfill, refresh = time.Tick(backfillInterval), w.checkBackfillEnds
	}
	if w.backfill != nil || len(w.topics.patterns) > 0 {
		topics = time.Tick(w.topics.topicsInterval)
	}
	if len(w.topics.stores) > 0 {
		stores, trims = wait.Tick(topicIDsInterval), wait.Tick(trimInterval)
	}
	if w.backfill == nil { // one that ends closes all its windows then
		idle = time.Tick(w.topics.stores.idleInterval())
	}
	ends, ids := wait.Tick(endsInterval), wait.Tick(topicIDsInterval)
	w.refreshTopicIDs()
	for {
		var err error
		select {
		case <-w.life.reading.Done():
			return
		case <-backfill:
			w.backfill.tryToFinish()
		case <-topics:
			err = refresh()
		case <-ids:
			w.refreshTopicIDs()
		case <-stores:
			err = w.checkStores()
		case <-idle:
			err = w.findIdle()
		case <-trims:
			err = w.trimShuffles()
		case <-ends:
			err = cmp.Or(w.refreshEnds(), w.retention.review(slices.Collect(maps.Values(w.current.Load().assignments))))
		}
		// Reading goes on without these, so not even a refusal stops the run.
		if err != nil && w.life.reading.Err() == nil {
			w.life.warn("could not refresh topics or end offsets, or trim a shuffle", "error", err)
		}
	}
}

func (w *watcher) refreshTopicIDs() {
	if err := w.catalog.check(w.life.reading, w.topics.subscription().topics()); err != nil {
		w.life.log.Debug("could not look for recreated topics", "error", err) // the consumer warns of an outage
	}
}

// refreshEnds keeps lag true also for a paused partition, of which the client learns nothing.
func (w *watcher) refreshEnds() error {
	if !w.wantsEnds() {
		return nil
	}
	assignments := w.current.Load().assignments
	all := slices.Collect(maps.Keys(assignments))
	unplaced := slices.DeleteFunc(slices.Clone(all), func(id driver.TopicPartition) bool {
		return assignments[id].ledger.State().Base != driver.Unknown
	})
	starts, startsErr := w.listOffsets(unplaced, driver.Earliest)
	for id, start := range starts {
		assignments[id].logStart.Store(start)
	}
	ends, endsErr := w.listOffsets(all, driver.Latest)
	for id, end := range ends {
		assignments[id].logEnd.Store(end)
	}
	return cmp.Or(endsErr, startsErr)
}

func (w *watcher) listOffsets(ids []driver.TopicPartition, at int64) (map[driver.TopicPartition]int64, error) {
	ctx, cancel := context.WithTimeout(w.life.reading, endsTimeout)
	defer cancel()
	return w.catalog.admin.ListOffsets(ctx, driver.OffsetQuery{Partitions: ids, At: at, Uncommitted: w.topics.uncommitted})
}

// checkBackfillEnds stops a backfill that could wait for ever for records that no longer exist.
// One broker's answer can be stale, so it takes two in a row.
func (w *watcher) checkBackfillEnds() error {
	lost, err := w.topicsShortOfTheirEnds()
	if lost != nil && w.endsInDoubt {
		w.life.fail(backfillLost(lost))
	}
	w.endsInDoubt = lost != nil
	return err
}

func (w *watcher) topicsShortOfTheirEnds() ([]string, error) {
	ids := slices.Collect(maps.Keys(w.backfill.ends))
	_, err := admin.Inspect(w.life.reading, w.topics.cluster, topicsOf(ids)...)
	if missing, ok := errors.AsType[*admin.MissingTopicsError](err); ok {
		return missing.Topics, nil
	}
	ends, err := w.listOffsets(ids, driver.Latest)
	maps.DeleteFunc(ends, func(id driver.TopicPartition, end int64) bool { return end >= w.backfill.ends[id] })
	if len(ends) == 0 {
		return nil, err
	}
	return topicsOf(slices.Collect(maps.Keys(ends))), err
}
