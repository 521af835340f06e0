package operators_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators"
)

var (
	tumbling = operators.Tumbling(keyOf, 10*time.Second, sum).EventTime(timeOf)
	sliding  = operators.Sliding(keyOf, 10*time.Second, 5*time.Second, sum).EventTime(timeOf)
	session  = operators.Session(keyOf, 10*time.Second, sum, plus).EventTime(timeOf)
)

func TestAWindowHoldsTheCommitUntilItsResultIsSettled(t *testing.T) {
	rigged(t, tumbling, func(r *rig[window]) {
		release := make(chan struct{})
		r.out.Before = stallUntil(release, func(w window) bool { return w.Key == "b" })
		r.send("a", 0, 9)
		r.send("b", 3)
		r.wantOut()
		r.send("a", 10)
		r.wantOut("a[0,10) 2=9")
		r.wantCommit(0)
		if got := r.p.Progress(); len(got.Settled) != 4 {
			t.Errorf("not all records are settled: %+v", got)
		}
		close(release)
		r.wantOut("a[0,10) 2=9", "b[0,10) 1=3")
		r.wantCommit(3)
	})
}

func TestLatenessKeepsAWindowOpenAndLaterElementsFail(t *testing.T) {
	rigged(t, tumbling.Lateness(5*time.Second), func(r *rig[window]) {
		r.send("a", 1, 14, 2)
		r.wantOut()
		r.send("a", 15, 9, 10)
		r.end()
		r.wantOut("a[0,10) 2=3", "a[10,20) 3=39")
		r.wantDead(operators.ErrLate, event{"a", 9})
		r.wantCommit(6)
	})
}

func TestSlidingWindowsCountAnElementInAllOrNone(t *testing.T) {
	rigged(t, sliding, func(r *rig[window]) {
		r.send("a", 1, 6, 11, 9)
		r.end()
		r.wantOut("a[-5,5) 1=1", "a[0,10) 2=7", "a[5,15) 2=17", "a[10,20) 1=11")
		r.wantDead(operators.ErrLate, event{"a", 9})
	})
}

func TestAnElementBridgesTwoSessions(t *testing.T) {
	rigged(t, session.Lateness(20*time.Second), func(r *rig[window]) {
		r.send("a", 18, 1, 9, 28)
		r.send("b", 48)
		r.wantOut("a[1,28) 3=28")
		r.wantCommit(3)
		r.send("a", 27)
		r.wantDead(operators.ErrLate, event{"a", 27})
	})
}

func TestWindowsBefore1970AreAligned(t *testing.T) {
	at := time.Date(1969, time.July, 20, 20, 17, 0, 0, time.UTC)
	hourly := operators.Tumbling(keyOf, time.Hour, sum).EventTime(func(event) time.Time { return at })
	got, err := flow.Of(event{}).Via(hourly).Collect(t.Context())
	if err != nil || len(got) != 1 || got[0].Start != at.Truncate(time.Hour) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestProcessingTimeWindowsCloseByTheClock(t *testing.T) {
	rigged(t, operators.Tumbling(keyOf, 10*time.Second, sum), func(r *rig[window]) {
		r.sleep(3 * time.Second)
		r.send("a", 100, 1)
		r.sleep(6 * time.Second)
		r.wantOut()
		r.sleep(time.Second)
		r.wantOut("a[0,10) 2=101")
		r.wantCommit(2)
	})
	rigged(t, operators.Session(keyOf, 10*time.Second, sum, plus), func(r *rig[window]) {
		r.send("a", 1)
		r.sleep(9 * time.Second)
		r.send("a", 2)
		r.sleep(9 * time.Second)
		r.wantOut()
		r.sleep(time.Second)
		r.wantOut("a[0,19) 2=3")
	})
}

func TestTheLastPartialWindowIsEmittedOnce(t *testing.T) {
	for _, windows := range []operators.Windows[event, string, int]{
		tumbling, session,
		operators.Sliding(keyOf, 5*time.Second, 5*time.Second, sum).EventTime(timeOf),
		operators.Tumbling(keyOf, 5*time.Second, sum),
		operators.Sliding(keyOf, 5*time.Second, 5*time.Second, sum),
		operators.Session(keyOf, 5*time.Second, sum, plus),
	} {
		synctest.Test(t, func(t *testing.T) {
			for range 1000 {
				got, err := flow.Of(event{"a", 1}, event{"a", 2}, event{"a", 3}).Via(windows).Collect(t.Context())
				if err != nil || len(got) != 1 || got[0].Count != 3 || got[0].Value != 6 {
					t.Fatalf("got %v, %v", got, err)
				}
			}
		})
	}
}

func TestYesterdaysEventsGiveOneResultAtAnySpeed(t *testing.T) {
	hourly := operators.Tumbling(keyOf, time.Hour, sum).EventTime(timeOf)
	for _, pause := range []time.Duration{0, 5 * time.Minute} {
		rigged(t, hourly, func(r *rig[window]) {
			r.source.Partition("empty").SetCaughtUp(true)
			lagging := r.source.Partition("lagging")
			lagging.Send("b", event{"b", 1})
			future := event{"a", 100 * 365 * 24 * 3600}
			for at := range 500 {
				r.p.SetCaughtUp(false)
				if r.send("a", at); at == 250 {
					r.send("a", future.At)
				}
				r.p.SetCaughtUp(true)
				r.sleep(pause)
			}
			r.wantOut()
			r.sleep(time.Hour)
			r.wantOut("a[0,3600) 500=124750")
			r.wantCommit(501)

			lagging.Send("b", event{"b", 2})
			r.end()
			r.wantOut("a[0,3600) 500=124750", "b[0,3600) 2=3")
			r.wantDead(operators.ErrEventTime, future)
		})
	}
}

func TestAnIdlePartitionsClockRunsOnInRealTime(t *testing.T) {
	rigged(t, sliding.Lateness(time.Second).IdleAfter(6*time.Second), func(r *rig[window]) {
		r.send("a", 2)
		r.p.SetCaughtUp(true)
		r.sleep(5 * time.Second)
		r.wantOut()
		r.sleep(time.Second)
		r.wantOut("a[-5,5) 1=2")
		r.sleep(2 * time.Second)
		r.wantOut("a[-5,5) 1=2")
		r.sleep(time.Second)
		r.wantOut("a[-5,5) 1=2", "a[0,10) 1=2")
	})
}

func TestAnIdlePartitionsClockDoesNotOvertakeTheMachines(t *testing.T) {
	const today = 24 * 3600
	rigged(t, tumbling.IdleAfter(time.Second), func(r *rig[window]) {
		r.send("a", today+9)
		r.p.SetCaughtUp(true)
		r.sleep(9 * time.Second)
		r.wantOut()
		r.sleep(time.Second)
		r.wantCommit(1)
	})
}

func TestAnElementWithoutATimeFails(t *testing.T) {
	_, err := flow.Of(event{}).Via(tumbling.EventTime(func(event) time.Time { return time.Time{} })).Collect(t.Context(), unlogged)
	if !errors.Is(err, operators.ErrEventTime) {
		t.Errorf("got %v", err)
	}
}

func TestMillisecondsTakenForSecondsAreNamed(t *testing.T) {
	misread := func(event) time.Time { return time.Unix(time.Now().UnixMilli(), 0) }
	_, err := flow.Of(event{}).Via(tumbling.EventTime(misread)).Collect(t.Context(), unlogged)
	if !errors.Is(err, operators.ErrEventTime) || !strings.Contains(err.Error(), "time.UnixMilli") {
		t.Errorf("got %v", err)
	}
}

func TestAnElementThatPanicsLeavesNoTrace(t *testing.T) {
	rigged(t, sliding, func(r *rig[window]) {
		r.send("panic", 100)
		r.send("a", 1)
		r.end()
		r.wantOut("a[-5,5) 1=1", "a[0,10) 1=1")
		r.wantDead(nil, event{"panic", 100})
	})
}

func TestAFailedResultIsOneFailureThatCarriesIt(t *testing.T) {
	rigged(t, tumbling, func(r *rig[window]) {
		r.out.FailNext(1, errors.New("refused"))
		r.send("a", 1, 2, 10)
		if dead := r.dead.Values(); len(dead) != 1 || shown(dead[0].Input) != "a[0,10) 2=3" || dead[0].Origin != nil {
			t.Errorf("failures: %+v", dead)
		}
		r.wantCommit(2)
	})
}

func TestFullWindowsFailNewKeysButStillClose(t *testing.T) {
	rigged(t, tumbling.MaxOpen(1), func(r *rig[window]) {
		r.send("a", 1)
		r.send("b", 2)
		r.send("a", 3)
		r.send("b", 10)
		r.wantOut("a[0,10) 2=4")
		r.wantDead(operators.ErrStateFull, event{"b", 2})
	})
}

func TestUnsettledResultsUseUpTheSourcesCredit(t *testing.T) {
	rigged(t, tumbling, func(r *rig[window]) {
		release := make(chan struct{})
		r.out.Before = stallUntil(release, always[window])
		for i := range 5000 {
			r.p.Send("", event{strconv.Itoa(i), 0})
		}
		r.send("a", 10, 11)
		if got := r.p.Progress().Pending; !slices.Equal(got, []int64{5000, 5001}) {
			t.Errorf("the records held are %v", got)
		}
		close(release)
		r.wantCommit(5000)
		if got := r.p.Progress().Pending; len(got) > 0 {
			t.Errorf("%v are still held", got)
		}
	})
}
