package kafkasource

import (
	"testing"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

func TestAnOfferedClockIsAnnouncedUntilATransactionCommitsIt(t *testing.T) {
	s := new(store)
	s.Partitions = 2
	m := membership{assignments: map[driver.TopicPartition]*assignment{{}: {feeds: map[*store]*feed{s: {offer: &stores.Clock{Bound: 7, Reach: 7}}}}}}
	var aborted, repeated, next ledger.Proposal
	m.announceClocks(&aborted)
	m.announceClocks(&repeated)()
	m.announceClocks(&next)
	testkit.Equal(t, "records", []int{len(aborted.Outputs), len(repeated.Outputs), len(next.Outputs)}, []int{2, 2, 0})
}

func TestAStoreIsIdleOnlyOnceEveryInputIsKnownToBe(t *testing.T) {
	s := &store{clock: new(storeClock)}
	s.clock.topics.Store(&map[string]int{"in": 2})
	idle, busy := stores.Clock{Bound: 9, Reach: 7}, stores.Clock{Bound: 7, Reach: 7}
	isIdle := func(heardByPartition ...[]stores.Clock) bool {
		m := membership{assignments: map[driver.TopicPartition]*assignment{{Topic: "in"}: {}}}
		for i, heard := range heardByPartition {
			p := &statePartition{store: s}
			p.clock.committed.Of = heard
			m.assignments[driver.TopicPartition{Partition: int32(i)}] = &assignment{state: p}
		}
		return m.idleStores()[s]
	}
	testkit.Equal(t, "with both idle", isIdle([]stores.Clock{idle, idle}), true)
	testkit.Equal(t, "with one busy", isIdle([]stores.Clock{idle, idle}, []stores.Clock{idle, busy}), false)
	testkit.Equal(t, "with one unheard of", isIdle([]stores.Clock{idle}), false)
	testkit.Equal(t, "with no partition of the store", isIdle(), false)
}
