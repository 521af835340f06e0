package kafkasource

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
	"github.com/eddy/eddy/sources/kafkasource/internal/watermark"
)

// Event time reaches a store through its shuffle. Each transaction ends with the clocks of the
// partitions that it has moved, written to every partition of the shuffle. There they count once all
// before them is committed. So a timer never fires before an element that was in time.

// A storeClock is the event time of a store that has one.
type storeClock struct {
	*keyed.Clock
	// fromSource is true if main topics feed it, and after lists the stores that do.
	fromSource bool
	// sources, unless it is empty, narrows those topics to the ones that these read.
	sources []routes
	after   storeList
	// topics holds the number of partitions of each of those.
	topics atomic.Pointer[map[string]int]
}

// newClock returns that of a step which comes after the stores of l.
func (l storeList) newClock(step *stateStep) *storeClock {
	c := &storeClock{Clock: step.Clock, fromSource: step.FromSource}
	for _, each := range step.Sources {
		s, _ := each.(source)
		c.sources = append(c.sources, s.routes())
	}
	for _, name := range step.After {
		if before := l.named(name); before.Source != "" {
			c.fromSource = true
		} else {
			c.after = append(c.after, before)
		}
	}
	return c
}

func (c *storeClock) isFedBy(mainTopic string) bool {
	return c.fromSource && (len(c.sources) == 0 || slices.ContainsFunc(c.sources, func(r routes) bool { return r.selects(mainTopic) }))
}

// setInputs takes the number of partitions of each main topic that exists.
func (l storeList) setInputs(main map[string]int) {
	for _, s := range l {
		if s.clock == nil {
			continue
		}
		topics := map[string]int{}
		for topic, partitions := range main {
			if s.clock.isFedBy(topic) {
				topics[topic] = partitions
			}
		}
		for _, before := range s.clock.after {
			topics[before.owner] = before.Partitions
		}
		s.clock.topics.Store(&topics)
	}
}

// inputs returns the partitions that feed the store, in order. Their topics may have grown to the given counts.
func (c *storeClock) inputs(grown map[string]int) (inputs []driver.TopicPartition) {
	topics := *c.topics.Load()
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		for partition := range int32(max(topics[topic], grown[topic])) {
			inputs = append(inputs, driver.TopicPartition{Topic: topic, Partition: partition})
		}
	}
	return inputs
}

// clockTopics returns those that feed a store with a clock.
func (l storeList) clockTopics() (topics []string) {
	for _, s := range l {
		if s.clock != nil && s.clock.fromSource {
			topics = slices.AppendSeq(topics, maps.Keys(*s.clock.topics.Load()))
		}
	}
	return topics
}

// A feed is one assignment's clock for one store. It is safe for concurrent use.
type feed struct {
	mu sync.Mutex
	// watermark includes the records that are not committed.
	watermark int64
	quiet     watermark.Quiet
	// offer, if set, is a clock that no record brought, and no transaction has committed.
	offer *stores.Clock
}

// feedsOf returns the feeds of an assignment with that route, whose commit had those marks.
func (l storeList) feedsOf(r route, marks map[string]int64) map[*store]*feed {
	feeds := map[*store]*feed{}
	for _, s := range l {
		if s.clock != nil && (r.isMain() && s.clock.isFedBy(r.main) || slices.Contains(s.clock.after, r.store)) {
			feeds[s] = &feed{watermark: keyed.Never}
			if committed, found := marks[s.clockMark]; found {
				feeds[s].watermark = committed
			}
		}
	}
	return feeds
}

// announceClocks appends to a proposal the clocks that have moved. It returns what to call once that is committed.
func (m *membership) announceClocks(proposal *ledger.Proposal) (committed func()) {
	announced, offers := map[*store][]stores.Clock{}, map[*feed]*stores.Clock{}
	now := time.Now().UnixMilli()
	for id, a := range m.assignments {
		for s, f := range a.feeds {
			f.mu.Lock()
			clock := f.offer
			f.mu.Unlock()
			if clock != nil {
				offers[f] = clock
			}
			if moved, ticked := proposal.Clocks[id][s.clockMark]; ticked {
				clock = &stores.Clock{Bound: moved, Reach: moved, At: now}
			}
			if clock != nil {
				named := *clock
				named.Topic, named.Partition = id.Topic, id.Partition
				announced[s] = append(announced[s], named)
			}
		}
	}
	for s, clocks := range announced {
		value := stores.Shuffled{Clocks: watermark.Latest(clocks)}.Encode()
		for partition := range int32(s.Partitions) {
			proposal.Outputs = append(proposal.Outputs, &driver.Output{Record: kafka.Record{Topic: s.owner, Partition: partition, Value: value}})
		}
	}
	return func() {
		for f, offer := range offers {
			f.mu.Lock()
			if f.offer == offer {
				f.offer = nil
			}
			f.mu.Unlock()
		}
	}
}

// passOnClock offers a watermark of a's store to the stores after it, once all the results up to that
// are committed. Some row may always be due by the latest, so it keeps to one until that is so.
func (a *assignment) passOnClock(latest int64) error {
	p := a.state
	for _, reached := range [...]int64{p.passing, latest} {
		p.passing = reached
		if due, err := p.due(p.store.step.DueAt(reached), 1); err != nil || len(due) > 0 {
			return err
		}
		for s, f := range a.feeds {
			clock := watermark.Shift(reached, -p.store.clock.Lag-s.clock.Lateness)
			f.mu.Lock()
			moved := clock > f.watermark
			if moved {
				f.watermark, f.offer = clock, &stores.Clock{Bound: clock, Reach: clock, At: time.Now().UnixMilli()}
			}
			if f.mu.Unlock(); moved {
				a.ledger.Wake()
			}
		}
	}
	return nil
}
