package operators_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
)

func TestDebounceWaitsForEachKeyToBeQuiet(t *testing.T) {
	rigged(t, operators.Debounce(keyOf, 10*time.Second), func(r *rig[event]) {
		r.send("a", 1)
		r.send("b", 1)
		r.sleep(9 * time.Second)
		r.send("a", 2)
		r.wantOut()
		r.wantCommit(1)
		r.sleep(time.Second)
		r.wantOut("b1")
		r.sleep(8 * time.Second)
		r.wantCommit(2)
		r.sleep(time.Second)
		r.wantOut("b1", "a2")
		r.wantCommit(3)
	})
}

func TestDebounceMakesRoomByPassingOnTheOldest(t *testing.T) {
	rigged(t, operators.Debounce(keyOf, time.Hour, operators.MaxKeys(2)), func(r *rig[event]) {
		r.send("a", 1)
		r.send("b", 1)
		r.send("a", 2)
		r.send("c", 1)
		r.wantOut("b1")
		r.end()
		r.wantOut("b1", "a2", "c1")
	})
}

func TestDebounceLetsGoOfAPartitionThatItStarves(t *testing.T) {
	rigged(t, operators.Debounce(keyOf, time.Hour), func(r *rig[event]) {
		r.source.Partition("other").Send("z", event{"z", 1})
		r.send("a", 1)
		r.send("b", 1)
		r.p.SetStarved(3)
		r.wantOut()
		r.send("c", 1)
		r.wantOut("a1", "b1", "c1")
		r.send("d", 1)
		r.p.SetStarved(1)
		r.wantOut("a1", "b1", "c1", "d1")
	})
}

func TestDebounceKeepsTheElementsOfRetainedPartitions(t *testing.T) {
	rigged(t, operators.Debounce(keyOf, time.Second), func(r *rig[event]) {
		r.source.Partition("other").Send("a", event{"a", 9})
		r.send("a", 1)
		r.p.Revoke()
		r.sleep(time.Second)
		r.wantOut("a9")
		r.wantCommit(0)
	})
}

func TestSampleEmitsTheLatestOfEachInterval(t *testing.T) {
	rigged(t, operators.Sample(keyOf, 10*time.Second), func(r *rig[event]) {
		r.sleep(3 * time.Second)
		r.send("a", 1)
		r.sleep(6 * time.Second)
		r.send("a", 2)
		r.send("b", 1)
		r.wantOut()
		r.sleep(time.Second)
		r.wantOut("a2", "b1")
		r.sleep(25 * time.Second)
		r.send("a", 3)
		r.sleep(4 * time.Second)
		r.wantOut("a2", "b1")
		r.sleep(time.Second)
		r.wantOut("a2", "b1", "a3")
	})
}

func TestThrottleSpacesElementsAndSpendsNoTurnOnRevokedOnes(t *testing.T) {
	rigged(t, operators.Throttle[event](1, time.Second), func(r *rig[event]) {
		r.send("a", 1, 2, 3, 4)
		r.source.Partition("other").Send("b", event{"b", 1}, event{"b", 2})
		r.wantOut("a1")
		r.sleep(time.Second)
		r.wantOut("a1", "a2")
		r.p.Revoke()
		r.sleep(time.Second)
		r.wantOut("a1", "a2", "b1")
		r.end()
		r.wantOut("a1", "a2", "b1", "b2")
		r.wantCommit(2)
	})
}

func TestThrottleMakesAnEndlessSourceWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		read, began := 0, time.Now()
		endless := flow.FromSeq(func(yield func(int) bool) {
			for yield(read) {
				read++
			}
		})
		got, err := endless.Via(operators.Throttle[int](10, time.Second)).Take(110).Collect(t.Context())
		if took := time.Since(began).Round(time.Millisecond); err != nil || len(got) != 110 || read > 111 || took != 10*time.Second {
			t.Errorf("%d elements of %d read, in %v: %v", len(got), read, took, err)
		}
	})
}
