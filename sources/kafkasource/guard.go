package kafkasource

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/crash"
)

// turnPoll is how soon the turns are looked at again while a call waits.
const turnPoll = 5 * time.Millisecond

// turns is global because a crash is: a record of one source must not be blamed for that of another.
var turns = turnKeeper{waiting: map[*crash.Call]chan struct{}{}, guards: map[*guard]struct{}{}}

// A turnKeeper makes calls wait as a crash.Process decides. Its lock also covers every guard. It
// is taken under the ledger's and a stage's, and so calls neither.
type turnKeeper struct {
	mu      sync.Mutex
	process crash.Process
	waiting map[*crash.Call]chan struct{}
	guards  map[*guard]struct{}
	alarm   *time.Timer
}

// change runs f with the lock held, and acts on what follows from it.
func (t *turnKeeper) change(f func(now time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	f(now)
	for _, call := range t.process.Advance(now) {
		close(t.waiting[call])
		delete(t.waiting, call)
	}
	for g := range t.guards {
		g.publish(now)
	}
	switch {
	case !t.process.Busy():
	case t.alarm == nil:
		t.alarm = time.AfterFunc(turnPoll, t.review)
	default:
		t.alarm.Reset(turnPoll)
	}
}

func (t *turnKeeper) review() { t.change(func(time.Time) {}) }

// enter returns nil if ctx ends before the call's turn.
func (t *turnKeeper) enter(ctx context.Context, call *crash.Call) (leave func()) {
	begun := make(chan struct{})
	t.change(func(time.Time) {
		t.waiting[call] = begun
		t.process.Ask(call)
	})
	leave = func() {
		t.change(func(now time.Time) {
			delete(t.waiting, call)
			t.process.Leave(call, now)
		})
	}
	select {
	case <-begun:
		return leave
	case <-ctx.Done():
		leave()
		return nil
	}
}

// guardCall implements [flow.Ledger.Guard].
func guardCall(ctx context.Context, asked flow.GuardedCall) (leave func()) {
	call := new(crash.Call)
	if asked.Nested {
		call.Kind = crash.Nested
	}
	for _, record := range asked.Records {
		var ref crash.Ref
		a, ours := record.Partition().Info().(*assignment)
		if ours && !a.guard.lease.await(ctx) {
			return nil
		}
		if _, isTimer := keyed.TimerAt(record.Position()); ours && !isTimer {
			ref = a.guard.ref(record.Position())
		}
		call.Records = append(call.Records, ref)
	}
	if slices.Contains(call.Records, crash.Ref{}) {
		call.Records = nil // with a timer, or a record of another kind of source, none is alone
	}
	return turns.enter(ctx, call)
}

// guards are those of one source.
type guards struct {
	life         *lifetime
	lease        *lease
	setGuarded   func(bool)
	askForCommit func()

	// pipelines has one for each store's shuffle, and under nil one for the other topics. Their
	// records run different steps, so they are no witnesses for each other. It belongs to the poller.
	pipelines map[*store]*crash.Pipeline
	// searching counts the partitions that make calls wait for their turn, and isolating those whose suspects run alone.
	searching, isolating atomic.Int32
	// hurried is true while the dispatcher waits for records that a batch may hold.
	hurried atomic.Bool
}

// A guard is an assignment's part in the search for a record that kills the process. It is safe for concurrent use.
type guard struct {
	*guards
	// owned ends when the partition is revoked.
	owned  context.Context
	revoke context.CancelFunc
	calm   atomic.Bool
	// epoch is that of the inherited commit.
	epoch int32

	pipeline           *crash.Pipeline
	partition          *crash.Partition
	searches, isolates bool
	// askedAt is when it asked for a commit that has not succeeded yet, or zero.
	askedAt time.Time
}

func (s *guards) open(id driver.TopicPartition, r route, at driver.Position, inherited offsets.Crashes) *guard {
	g := &guard{guards: s, epoch: at.Epoch, pipeline: s.pipelineOf(r)}
	g.owned, g.revoke = context.WithCancel(s.life.reading)
	var notes offsets.Crashes
	turns.change(func(now time.Time) {
		g.partition, turns.guards[g] = turns.process.Open(g.pipeline, at.Offset, inherited, now), struct{}{}
		notes = g.partition.Propose().Crashes
	})
	if inherited.Running {
		logSuspects(s.life.log, id, at.Offset, inherited, notes)
	} else if notes.Suspects > 0 {
		s.life.log.Warn("the search for a record that kills the process goes on here; the partition's unfinished records between these offsets run one at a time",
			"partition", id.String(), "crashes", notes.Count, "suspects_from", at.Offset, "suspects_to", notes.Suspects-1)
	}
	return g
}

func (s *guards) pipelineOf(r route) *crash.Pipeline {
	var entry *store
	if r.isShuffle() {
		entry = r.store
	}
	if s.pipelines[entry] == nil {
		s.pipelines[entry] = new(crash.Pipeline)
	}
	return s.pipelines[entry]
}

// survived notes that partitions went without a last commit, so that their next owner sees a crash.
func (s *guards) survived() {
	turns.change(func(now time.Time) {
		for _, pipeline := range s.pipelines {
			pipeline.Survived(now)
		}
	})
}

// publish is called with the lock held.
func (g *guard) publish(now time.Time) {
	g.calm.Store(g.partition.Calm(now))
	g.announce(g.partition.Searching(), g.partition.Isolating())
	if g.partition.CommitDue() && !g.calm.Load() && now.Sub(g.askedAt) >= retryPause {
		g.askedAt = now
		g.askForCommit()
	}
}

func (g *guard) announce(searches, isolates bool) {
	step := map[bool]int32{true: 1, false: -1}
	if searches != g.searches {
		g.searching.Add(step[searches])
		g.setGuarded(searches)
	}
	if isolates != g.isolates {
		g.isolating.Add(step[isolates])
	}
	g.searches, g.isolates = searches, isolates
}

// wary reports whether the dispatcher must ask before it runs a record.
func (g *guard) wary() bool { return !g.calm.Load() || g.searching.Load() > 0 }

func (g *guard) ref(offset int64) crash.Ref { return crash.Ref{Partition: g.partition, Offset: offset} }

// enter waits for a turn of the dispatcher's. It returns nil if the partition is revoked first.
func (g *guard) enter(kind crash.Kind, offset int64) (leave func()) {
	return turns.enter(g.owned, &crash.Call{Kind: kind, Records: []crash.Ref{g.ref(offset)}})
}

// Propose implements [ledger.Guard].
func (g *guard) Propose() crash.Proposal {
	turns.mu.Lock()
	defer turns.mu.Unlock()
	return g.partition.Propose()
}

// Committed implements [ledger.Guard].
func (g *guard) Committed(proposal crash.Proposal, base int64) {
	commit := func(time.Time) {
		g.partition.Committed(proposal, base)
		g.askedAt = time.Time{}
	}
	if !g.calm.Load() || proposal.Due {
		turns.change(commit)
	}
}

func (g *guard) settle(offset int64, outcome flow.Outcome) {
	if !g.wary() {
		return
	}
	turns.change(func(time.Time) {
		if outcome.Settled && !outcome.Failed && !outcome.Filtered {
			g.pipeline.Succeeded()
		}
		g.partition.Settle(offset, outcome.Settled)
	})
}

// read takes each batch before it is admitted. The commit that named a record had its leader epoch
// or a later one, so in a still later one the offset is another record's.
func (g *guard) read(batch *driver.Batch) {
	if !g.calm.Load() && g.epoch != driver.Unknown && batch.Next.Epoch > g.epoch && len(batch.Records) > 0 {
		g.epoch = driver.Unknown
		turns.change(func(time.Time) { g.partition.Forget(batch.First()) })
	}
}

// review lets a search end while no record comes.
func (g *guard) review() {
	if g.searching.Load() > 0 && !g.calm.Load() {
		turns.review()
	}
}

// release has the next commit say that the owner did not crash.
func (g *guard) release(stopping bool) {
	turns.change(func(time.Time) { g.partition.Release(stopping) })
}

func (g *guard) close() {
	g.revoke()
	turns.change(func(time.Time) {
		g.partition.Close()
		g.announce(false, false)
		delete(turns.guards, g)
	})
}
