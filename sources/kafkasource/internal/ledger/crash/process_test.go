package crash

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/internal/wire/offsets"
)

// A bench is one partition, whose commits succeed at once.
type bench struct {
	Process
	*Partition
	line Pipeline
	now  time.Time
}

type known = map[int64]offsets.Suspicion

// lastChance is a record that the next crash blames.
const lastChance = offsets.Alone | offsets.Counts | offsets.Evidence

func newBench(left offsets.Crashes) *bench {
	b := &bench{now: time.Unix(1<<30, 0)}
	left.Running = true
	b.Partition = b.Open(&b.line, 0, left, b.now)
	return b
}

func (b *bench) after(d time.Duration) {
	b.now = b.now.Add(d)
	for range 2 {
		b.Advance(b.now)
		b.Committed(b.Propose(), 0)
	}
}

func (b *bench) call(kind Kind, offsets ...int64) *Call {
	c := &Call{Kind: kind}
	for _, offset := range offsets {
		c.Records = append(c.Records, Ref{b.Partition, offset})
	}
	b.Ask(c)
	b.after(0)
	return c
}

func (b *bench) runs(c *Call) bool {
	_, runs := b.running[c]
	return runs
}

func TestASearchEndsOnceItsCallsHaveReturned(t *testing.T) {
	b := newBench(offsets.Crashes{})
	slow := b.call(Dispatch, 0)
	b.after(time.Hour)
	testkit.Equal(t, "crashes while a call may yet kill", b.Propose().Count, 1)
	b.Leave(slow, b.now)
	b.after(0)
	testkit.Equal(t, "calm", b.Calm(b.now), true)
}

func TestRecordsThatRestMakeRoomForOthers(t *testing.T) {
	b := newBench(offsets.Crashes{})
	for offset := range int64(windowSize) {
		b.Leave(b.call(Dispatch, offset), b.now)
	}
	next := b.call(Dispatch, windowSize)
	testkit.Equal(t, "runs beyond the window", b.runs(next), false)
	b.after(restTime)
	testkit.Equal(t, "runs once the others rest", b.runs(next), true)
}

func TestACallThatHangsLosesItsTurnAndItsName(t *testing.T) {
	b := newBench(offsets.Crashes{Count: 1, Started: 10})
	b.call(Dispatch, 0)
	next := b.call(Dispatch, 1)
	b.after(2*hungTime - time.Second)
	testkit.Equal(t, "runs beside a slow call", b.runs(next), false)
	b.after(time.Second)
	testkit.Equal(t, "runs beside a call that hangs", b.runs(next), true)
	testkit.Equal(t, "named", b.stored.Records, known{1: offsets.Alone})
}

func TestWhatAnOperatorEmitsForOthersIsNotHeldAgainstTheRecord(t *testing.T) {
	b := newBench(offsets.Crashes{Count: 1, Started: 10})
	b.call(Dispatch, 3)
	testkit.Equal(t, "its own element runs", b.runs(b.call(Nested, 3)), true)
	testkit.Equal(t, "named", b.stored.Records, known{3: offsets.Alone})
	testkit.Equal(t, "a window's result runs", b.runs(b.call(Nested)), true)
	testkit.Equal(t, "named", len(b.stored.Records), 0)
}

func TestAKeyThatWasFoundIsAWitnessOnlyForProbes(t *testing.T) {
	b := newBench(offsets.Crashes{Count: 1, Started: 10})
	b.line.Keyed()
	probe := b.call(Probe, 3)
	testkit.Equal(t, "named", b.stored.Records, known{3: offsets.Alone | offsets.Counts | offsets.Keyless})
	b.Leave(probe, b.now)
	b.call(Dispatch, 3)
	testkit.Equal(t, "named", b.stored.Records, known{3: offsets.Alone})
}

func TestABlamedRecordThatNoHandlerTookIsTriedAgainAfterAStop(t *testing.T) {
	for stopping, want := range map[bool]bool{true: false, false: true} {
		b := newBench(offsets.Crashes{Count: 4, Records: known{3: lastChance}})
		b.Send(3)
		b.Release(stopping)
		blamed := b.Open(&b.line, 0, b.Propose().Crashes, b.now).Known(3)&offsets.Blamed != 0
		testkit.Equal(t, "blamed", blamed, want)
	}
}

func TestAProcessThatOutlivedItsSessionBlamesNoRecordAndRunsNoneAlone(t *testing.T) {
	struck := offsets.Crashes{Running: true, Count: 4, Suspects: 10, Records: known{3: lastChance}}
	b := &bench{now: time.Unix(1<<30, 0)}
	b.line.Survived(b.now)
	b.Partition = b.Open(&b.line, 0, struck, b.now)
	b.after(0)
	testkit.Equal(t, "known", b.Known(3), 0)
	testkit.Equal(t, "two run side by side", b.runs(b.call(Dispatch, 3)) && b.runs(b.call(Dispatch, 4)), true)

	// The owners after it know only the notes.
	for crash := range mostPardons + 1 {
		b = newBench(b.Propose().Crashes)
		b.call(Dispatch, 3)
		testkit.Equal(t, "records run alone", b.Isolating(), crash == mostPardons)
	}
}

func TestARecordThatWasStruckAndSucceedsClearsTheOtherSuspects(t *testing.T) {
	b := newBench(offsets.Crashes{Count: 2, Suspects: 10, Records: known{3: offsets.Alone | offsets.Counts}})
	b.Leave(b.call(Dispatch, 3), b.now)
	testkit.Equal(t, "records run alone", b.Isolating(), true)
	b.Settle(3, true)
	b.after(0)
	testkit.Equal(t, "records run alone", b.Isolating(), false)
	testkit.Equal(t, "pardons", b.stored.Pardons, mostPardons)
	b.after(pardonTime)
	testkit.Equal(t, "pardons once the search has ended", b.stored.Pardons, 0)
}

func TestARecordIsBlamedAfterThreeDeathsOfWhichTwoCount(t *testing.T) {
	const counted, unwitnessed = offsets.Alone | offsets.Counts, offsets.Alone
	for _, c := range []struct {
		deaths []offsets.Suspicion
		blamed bool
	}{
		{[]offsets.Suspicion{counted, counted}, false},
		{[]offsets.Suspicion{counted, counted, counted}, true},
		{[]offsets.Suspicion{unwitnessed, counted, counted}, true},
		{[]offsets.Suspicion{counted, unwitnessed, counted}, true},
		{[]offsets.Suspicion{unwitnessed, unwitnessed, unwitnessed, counted}, false},
	} {
		var is offsets.Suspicion
		for _, death := range c.deaths {
			is = newBench(offsets.Crashes{Count: 2, Records: known{3: is | death}}).Known(3)
		}
		if blamed := is&offsets.Blamed != 0; blamed != c.blamed {
			t.Errorf("after deaths %v, blamed is %v", c.deaths, blamed)
		}
	}
}

func TestARecordThatSettlesHasNoCrashHeldAgainstIt(t *testing.T) {
	b := newBench(offsets.Crashes{Count: 2, Records: known{3: offsets.Alone}})
	b.Settle(3, true)
	testkit.Equal(t, "known", b.Known(3), 0)
}

func TestTheVictimsOfABrokenBuildAreForgottenFirst(t *testing.T) {
	left := offsets.Crashes{Count: 9, Records: known{0: offsets.Blamed | offsets.Sent, 20: offsets.Alone | offsets.Counts}}
	for offset := range int64(mostNamed - 2) {
		left.Records[offset+1] = offsets.Extra
	}
	testkit.Equal(t, "kept", slices.Sorted(maps.Keys(newBench(left).Propose().Records)), []int64{0, 2, 3, 4, 5, 6, 20})
}

func TestTwoRecordsThatDiedWithoutAWitnessOutlastThoseThatWereSent(t *testing.T) {
	left := offsets.Crashes{Count: 4, Records: known{10: offsets.Extra, 11: offsets.Alone}}
	for offset := range int64(mostNamed - 2) {
		left.Records[offset] = offsets.Blamed | offsets.Sent
	}
	testkit.Equal(t, "kept", slices.Sorted(maps.Keys(newBench(left).Propose().Records)), []int64{1, 2, 3, 4, 5, 10, 11})
}

func TestTheNotesKeepFewRecords(t *testing.T) {
	left := offsets.Crashes{Records: known{0: offsets.Blamed}}
	for offset := range int64(mostNamed - 1) {
		left.Records[offset+1] = offsets.Blamed | offsets.Sent
	}
	testkit.Equal(t, "kept", slices.Sorted(maps.Keys(newBench(left).Propose().Records)), []int64{0, 2, 3, 4, 5, 6, 7})
}

func TestDoubtedRecordsThatHoldEveryKeyBecomeWitnessesAgain(t *testing.T) {
	t.Parallel()
	var process Process
	now := time.Now()
	died := offsets.Crashes{Running: true, Count: 9, Suspects: 131, Doubted: 22, Records: map[int64]offsets.Suspicion{3: offsets.Alone}}
	p := process.Open(new(Pipeline), 3, died, now)
	testkit.Equal(t, "the record that died waits", p.AwaitsWitness(3, now), true)
	testkit.Equal(t, "a later one waits", p.AwaitsWitness(6, now), false)
}
