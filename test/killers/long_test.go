//go:build chaos

package killers

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/test/internal/child"
)

// newFleet has three processes, among which six partitions move as they die. With 600 keys, ids that are 6 apart are neighbours.
func newFleet(t *testing.T, j job, killers map[int]fate) *group {
	g := newGroup(t, j, 6)
	g.static, g.processes, g.patience = false, make([]*child.Process, 3), 10*time.Minute
	g.feed(100_000, 600, fates(killers))
	return g
}

func TestAKillerAmongManyRecordsWithDefaultSettings(t *testing.T) {
	t.Parallel()
	g := newFleet(t, job{}, map[int]fate{61_803: exits})
	g.Properties = nil
	g.finish()
	g.wantCrashes(mostCrashes)
}

func TestKillersAmongManyRecords(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		job     job
		killers map[int]fate
	}{
		"one, exactly-once": {job{Once: true}, map[int]fate{61_803: overflows}},
		"two side by side":  {job{}, map[int]fate{61_803: exits, 61_809: exits}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newFleet(t, c.job, c.killers)
			g.finish()
			g.wantCrashes(mostCrashes)
		})
	}
}

func TestTwoKillersThatAreTheFirstRecordsOfANewGroup(t *testing.T) {
	t.Parallel()
	g := newGroup(t, job{KeyBy: true}, 1)
	g.feed(30, 10, fates(map[int]fate{0: overflows, 1: overflows}))
	g.finish()
	g.wantCrashes(mostCrashes)
}

func TestAKillerInEachKindOfPipeline(t *testing.T) {
	for name, c := range map[string]struct {
		job  job
		fate fate
		keys int
	}{
		"before a stage":   {job{}, overflows, 10},
		"behind a stage":   {job{}, exitsAfter, 10},
		"on a retry":       {job{}, exitsOnRetry, 10},
		"in a retry topic": {job{RetryTopics: true}, exitsRedelivered, 10},
		"in a batch":       {job{Batch: true}, exits, 10},
		"in a bulk call":   {job{Bulk: true, Once: true}, exits, 10},
		"behind gates":     {job{Gate: true}, exits, 10},
		"with one key":     {job{}, exits, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, c.job, 1)
			g.feed(300, c.keys, fates(map[int]fate{60: c.fate}))
			// A killer that waits first lets the others finish, and then needs more of them as witnesses.
			fed := 0
			g.runUntil("it is a dead letter", func() bool {
				if c.fate >= exitsOnRetry && fed < g.crashes {
					fed++
					g.feed(10, c.keys, fates(nil))
				}
				return g.EndOffsets(g.In + ".DLQ")[0] > 0 && (!g.RetryTopics || g.done())
			})
			g.finish()
			copies := 1
			if g.RetryTopics { // a crash before the next commit has it sent there again, as another record
				copies = len(g.Records(g.retryTopic()))
			}
			g.wantCrashes(copies * mostCrashes)
		})
	}
}

// Catching up works out the key of every record again, which the killer does not survive.
func TestKillersBesideAndInsideABacklog(t *testing.T) {
	t.Parallel()
	t.Run("with a clean stop between them", func(t *testing.T) { testKillersAndABacklog(t, syscall.SIGTERM, 5) })
	// The kill may hit a record that runs alone. When that succeeds, the next three crashes are pardoned.
	t.Run("with a kill between them", func(t *testing.T) { testKillersAndABacklog(t, os.Kill, mostCrashes) })
}

func testKillersAndABacklog(t *testing.T, restart os.Signal, mostForSecond int) {
	t.Helper()
	t.Parallel()
	g := newGroup(t, job{KeyBy: true, Once: true}, 1)
	g.patience = 10 * time.Minute // each suspect in the backlog takes two transactions
	change := func(o *order) {
		if o.Fate = map[int]fate{805: overflows, 850: exits}[o.ID]; o.Fate == healthy && o.ID%5 != 0 {
			o.Fate = stuck
		}
		if o.Fate == stuck || o.Fate == exits {
			o.Key = 1
		}
	}
	g.feed(700, 50, change)
	g.runUntil("a key is set aside", func() bool {
		commit := g.Committed(g.Group, g.In, 0)
		notes, _ := offsets.Decode(commit.Offset, commit.Metadata)
		return len(notes.Backlogs) > 0
	})
	g.feed(300, 50, change)
	g.runUntil("the first is a dead letter", func() bool { return len(g.Records(g.In+".DLQ")) == 1 })
	g.wantCrashes(5)
	g.signal(restart)
	g.Healed, g.crashes = true, 0
	g.finish()
	g.wantCrashes(mostForSecond)
}

func TestAKillerThatIsSentAgainIsDeadLetteredAgain(t *testing.T) {
	t.Parallel()
	g := newGroup(t, job{}, 1)
	for range 2 {
		g.crashes = 0
		g.feed(40, 10, func(o *order) { o.Fate = map[int]fate{20: exits}[o.ID%40] })
		g.finish()
		g.wantCrashes(5)
	}
}

func TestKillsFromOutsideBlameNoRecord(t *testing.T) {
	t.Parallel()
	g := newGroup(t, job{Once: true}, 2)
	for kills := range 8 {
		written := len(g.Records(g.Out))
		if len(g.orders)-written < 1000 { // a process may finish all before its kill
			g.feed(3000, 100, fates(nil))
		}
		g.runUntil("it gets on", func() bool {
			return strings.Count(g.logged(), "partitions changed") > kills && len(g.Records(g.Out)) >= min(written+10, len(g.orders))
		})
		g.signal(os.Kill)
	}
	g.finish()
	g.wantLogged("one at a time")
}

func TestLostSessionsHaveNoRecordRunAlone(t *testing.T) {
	t.Parallel()
	g := newGroup(t, job{}, 2)
	g.static = false
	for losses := range 3 {
		g.feed(100, 10, fates(nil))
		g.runUntil("it has all", func() bool {
			return strings.Count(g.logged(), "lost=true") >= losses && len(g.Records(g.Out)) >= len(g.orders)
		})
		g.processes[0].Signal(syscall.SIGSTOP)
		g.WaitMembers(g.Group, 0)
		g.processes[0].Signal(syscall.SIGCONT)
	}
	g.feed(100, 10, fates(nil))
	g.finish()
	if g.wantLogged("crashes=2"); strings.Contains(g.logged(), "one at a time") {
		t.Error("records ran alone, though the process had never died")
	}
}
