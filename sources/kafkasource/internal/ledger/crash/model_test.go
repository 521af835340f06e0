package crash

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/eddy/eddy/internal/testkit/property"
	"github.com/eddy/eddy/internal/wire/offsets"
)

const (
	tick        = 5 * time.Millisecond
	commitEvery = time.Second
	workers     = 64
	keys        = 7
)

// A place is a record of the model.
type place struct{ log, offset int }

// A commit is what the group holds of a partition.
type commit struct {
	done  []bool
	notes offsets.Crashes
}

func (c commit) base() int64 { return int64(slices.Index(append(slices.Clip(c.done), false), false)) }

// A world is a group whose processes each dispatch records, and then run one step on them.
type world struct {
	t      *rapid.T
	random *rand.Rand
	now    time.Time

	commits []commit
	members []*member
	// killers holds the kind of call in which each dies.
	killers map[place]Kind
	// broken makes every step kill. Each tick has one chance in those of the other events, unless that is zero.
	broken                      bool
	kills, moves, failedCommits int

	crashes, askedCommits int
	// hits counts the kills from outside that found a record named.
	hits   map[place]int
	blamed map[place]bool
}

type member struct {
	Process
	pipeline Pipeline
	owned    map[int]*owned
	// calls are those that were asked for. dispatching is true while one of them is the dispatcher's.
	calls       map[*Call]*work
	dispatching bool
	// proposed is on its way to the broker, and nextCommit when the interval ends.
	proposed   map[int]proposed
	nextCommit time.Time
}

type owned struct {
	*Partition
	done   []bool
	unsent []int
	// queued waits for a worker, and busy holds the keys that have one or wait for a retry.
	queued []int
	busy   map[int]bool
	retry  map[int]time.Time
}

type proposed struct {
	Proposal
	commit commit
}

type work struct {
	place
	// ends is zero until it runs.
	ends time.Time
}

func newWorld(t *rapid.T, partitions, records, processes int) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), now: time.Unix(1<<30, 0),
		killers: map[place]Kind{}, hits: map[place]int{}, blamed: map[place]bool{},
	}
	for range processes {
		w.members = append(w.members, w.newMember())
	}
	for log := range partitions {
		w.commits = append(w.commits, commit{done: make([]bool, records)})
		w.assign(log)
	}
	return w
}

func (w *world) newMember() *member {
	return &member{owned: map[int]*owned{}, calls: map[*Call]*work{}, nextCommit: w.now.Add(commitEvery)}
}

func (w *world) chance(oneIn int) bool { return oneIn > 0 && w.random.IntN(oneIn) == 0 }

func (w *world) assign(log int) {
	m, c := w.members[w.random.IntN(len(w.members))], w.commits[log]
	metadata, _ := offsets.Notes{Base: c.base()}.WithCrashes(c.notes).Encode(offsets.DefaultLimit)
	read, err := offsets.Decode(c.base(), metadata)
	if err != nil || len(metadata) > 256 {
		w.t.Fatalf("the notes are %q: %v", metadata, err)
	}
	_, notes := read.CutCrashes()
	o := &owned{Partition: m.Open(&m.pipeline, c.base(), notes, w.now), done: slices.Clone(c.done), busy: map[int]bool{}, retry: map[int]time.Time{}}
	for offset, done := range c.done {
		if !done {
			o.unsent = append(o.unsent, offset)
		}
	}
	m.owned[log] = o
}

func logsOf(m *member) []int { return slices.Sorted(maps.Keys(m.owned)) }

// named returns the records that the group's commits say run alone in m.
func (w *world) named(m *member) (named []place) {
	for log, o := range m.owned {
		for offset, s := range w.commits[log].notes.Records {
			if s&offsets.Alone != 0 && o.version > 0 {
				named = append(named, place{log, int(offset)})
			}
		}
	}
	return named
}

func (w *world) die(i int) {
	m := w.members[i]
	w.members[i] = w.newMember()
	for _, log := range logsOf(m) {
		w.assign(log)
	}
}

// move hands over a partition cleanly.
func (w *world) move(m *member) {
	if len(m.owned) == 0 || m.proposed != nil {
		return
	}
	log := logsOf(m)[w.random.IntN(len(m.owned))]
	o := m.owned[log]
	for c, job := range m.calls {
		if job.log == log {
			m.Leave(c, w.now)
			m.dispatching = m.dispatching && c.Kind != Dispatch
			delete(m.calls, c)
		}
	}
	o.Release(false)
	w.commits[log] = commit{o.done, o.Propose().Crashes}
	o.Close()
	delete(m.owned, log)
	w.assign(log)
}

// run returns whether every record was committed within a time.
func (w *world) run(limit time.Duration, enough func() bool) bool {
	for end := w.now.Add(limit); w.now.Before(end) && !enough(); w.now = w.now.Add(tick) {
		for i, m := range w.members {
			switch {
			case w.chance(w.kills):
				for _, at := range w.named(m) {
					w.hits[at]++
				}
				w.die(i)
			case w.chance(w.moves):
				w.move(m)
			case !w.step(m):
				w.crashes++
				w.die(i)
			}
		}
		if !slices.ContainsFunc(w.commits, func(c commit) bool { return slices.Contains(c.done, false) }) {
			return true
		}
	}
	return false
}

func never() bool { return false }

// step reports false if the process has died.
func (w *world) step(m *member) bool {
	w.commit(m)
	for range 40 {
		w.ask(m)
		for _, c := range m.Advance(w.now) {
			m.calls[c].ends = w.now
			if c.Kind == Step {
				m.calls[c].ends = w.now.Add(time.Duration(w.random.IntN(3)) * tick)
			}
		}
		var over []*Call
		named := w.named(m)
		for c, job := range m.calls {
			if !job.ends.IsZero() && slices.ContainsFunc(named, func(at place) bool { return at != job.place }) {
				w.t.Fatalf("%v runs while the commits name %v", job.place, named)
			}
			if !job.ends.IsZero() && !job.ends.After(w.now) {
				over = append(over, c)
			}
		}
		if len(over) == 0 {
			break
		}
		slices.SortFunc(over, func(a, b *Call) int {
			return (m.calls[a].log-m.calls[b].log)<<20 + m.calls[a].offset - m.calls[b].offset
		})
		for _, c := range over {
			if !w.end(m, c) {
				return false
			}
		}
	}
	return true
}

// commit takes a tick or more. One that fails may have reached the group.
func (w *world) commit(m *member) {
	if m.proposed != nil && w.random.IntN(4) > 0 {
		failed := w.chance(w.failedCommits)
		lost := failed && w.chance(2)
		for log, p := range m.proposed {
			if !lost {
				w.commits[log] = p.commit
			}
			if !failed {
				m.owned[log].Committed(p.Proposal, p.commit.base())
			}
		}
		m.proposed = nil
		m.Advance(w.now) // as its caller must
		for c, job := range m.calls {
			if _, begun := m.running[c]; begun && job.ends.IsZero() {
				job.ends = w.now
			}
		}
	}
	asked := slices.ContainsFunc(logsOf(m), func(log int) bool { return m.owned[log].CommitDue() })
	if m.proposed != nil || !asked && w.now.Before(m.nextCommit) {
		return
	}
	if asked {
		w.askedCommits++
	}
	m.proposed, m.nextCommit = map[int]proposed{}, w.now.Add(commitEvery)
	for log, o := range m.owned {
		p := o.Propose()
		m.proposed[log] = proposed{p, commit{slices.Clone(o.done), p.Crashes}}
	}
}

func (w *world) ask(m *member) {
	ask := func(kind Kind, log, offset int) {
		c := &Call{Kind: kind, Records: []Ref{{m.owned[log].Partition, int64(offset)}}}
		m.calls[c] = &work{place: place{log, offset}}
		m.Ask(c)
	}
	logs := logsOf(m)
	w.random.Shuffle(len(logs), func(i, j int) { logs[i], logs[j] = logs[j], logs[i] })
	for _, log := range logs {
		o := m.owned[log]
		if !m.dispatching {
			if i := w.next(o); i >= 0 {
				m.dispatching = true
				ask(Dispatch, log, o.unsent[i])
				o.unsent = slices.Delete(o.unsent, i, i+1)
			}
		}
		o.queued = slices.DeleteFunc(o.queued, func(offset int) bool {
			due, retries := o.retry[offset]
			if len(m.calls) > workers || retries && due.After(w.now) || !retries && o.busy[offset%keys] {
				return false
			}
			o.busy[offset%keys] = true
			ask(Step, log, offset)
			return true
		})
	}
}

// next returns the first unsent record that waits for no witness, and follows none with its key.
func (w *world) next(o *owned) int {
	var held [keys]bool
	return slices.IndexFunc(o.unsent, func(offset int) bool {
		held[offset%keys] = held[offset%keys] || o.AwaitsWitness(int64(offset), w.now)
		return !held[offset%keys]
	})
}

func (w *world) end(m *member, c *Call) (alive bool) {
	at := m.calls[c].place
	o, offset := m.owned[at.log], int64(at.offset)
	blamed := o.Known(offset)&offsets.Blamed != 0
	if kind, kills := w.killers[at]; !blamed && (kills && kind == c.Kind || w.broken && c.Kind == Step) {
		return false
	}
	m.Leave(c, w.now)
	delete(m.calls, c)
	m.dispatching = m.dispatching && c.Kind != Dispatch
	switch {
	case blamed:
		if _, kills := w.killers[at]; !kills && w.hits[at] < 3 {
			w.t.Fatalf("%v is blamed, though it is innocent and was hit %d times from outside", at, w.hits[at])
		}
		o.Send(offset)
		w.blamed[at] = true
	case c.Kind == Dispatch:
		o.queued = append(o.queued, at.offset)
		return true
	case w.chance(50):
		o.retry[at.offset], o.queued = w.now.Add(time.Duration(w.random.IntN(20))*tick), append(o.queued, at.offset)
		return true
	default:
		m.pipeline.Succeeded()
	}
	if o.done[at.offset] = true; !blamed {
		o.busy[at.offset%keys] = false
	}
	o.Settle(offset, true)
	return true
}

const (
	records = 160
	// spare records follow the last killer, to be witnesses.
	spare = 60
)

func drawWorld(t *rapid.T) *world {
	return newWorld(t, rapid.IntRange(1, 4).Draw(t, "partitions"), records, rapid.IntRange(1, 3).Draw(t, "processes"))
}

func (w *world) drawKiller() place {
	at := place{rapid.IntRange(0, len(w.commits)-1).Draw(w.t, "partition"), rapid.IntRange(0, records-spare).Draw(w.t, "offset")}
	w.killers[at] = rapid.SampledFrom([]Kind{Dispatch, Step}).Draw(w.t, "dies in")
	return at
}

func (w *world) mustFinish() {
	if !w.run(5*time.Minute, func() bool { return w.crashes > 100 }) {
		w.t.Fatalf("unfinished after %d crashes: %v are blamed of %v", w.crashes, w.blamed, w.killers)
	}
}

func TestOneKillerOrTwoSideBySideCostEightCrashesAtMost(t *testing.T) {
	t.Parallel()
	property.Check(t, func(t *rapid.T) {
		w, most := drawWorld(t), 5
		if at := w.drawKiller(); rapid.Bool().Draw(t, "two") {
			w.killers[place{at.log, at.offset + 1}], most = w.killers[at], 8
		}
		if w.mustFinish(); w.crashes > most || len(w.blamed) != len(w.killers) {
			t.Fatalf("after %d crashes, %v are blamed of %v", w.crashes, w.blamed, w.killers)
		}
	})
}

func TestKillersOnBothSidesOfWhatHadStartedCostEightCrashesAtMost(t *testing.T) {
	t.Parallel()
	property.Check(t, func(t *rapid.T) {
		end, apart := lookahead*rapid.IntRange(1, 2).Draw(t, "lookaheads"), rapid.SampledFrom([]int{1, keys}).Draw(t, "apart")
		w := newWorld(t, rapid.IntRange(1, 2).Draw(t, "partitions"), end+spare, rapid.IntRange(1, 3).Draw(t, "processes"))
		w.killers[place{0, end - 1}], w.killers[place{0, end - 1 + apart}] = Dispatch, Dispatch
		if w.mustFinish(); w.crashes > 8 || len(w.blamed) != 2 {
			t.Fatalf("after %d crashes, %v are blamed of %v", w.crashes, w.blamed, w.killers)
		}
	})
}

func TestFourWitnessesServeTwoKillersAtTheEndOfTheLog(t *testing.T) {
	t.Parallel()
	property.Check(t, func(t *rapid.T) {
		w := newWorld(t, 1, 26, 1)
		w.killers[place{0, 20}], w.killers[place{0, 21}] = Step, Step
		w.mustFinish()
	})
}

func TestKillersAreFoundAmidKillsMovesAndFailedCommits(t *testing.T) {
	t.Parallel()
	property.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		for range rapid.IntRange(0, 3).Draw(t, "killers") {
			w.drawKiller()
		}
		often := rapid.SampledFrom([]int{0, 20, 200})
		w.kills, w.moves, w.failedCommits = often.Draw(t, "kills"), often.Draw(t, "moves"), often.Draw(t, "failed commits")/10
		w.run(3*time.Second, never)
		w.kills, w.moves = 0, 0
		w.mustFinish()
	})
}

func TestABuildThatDiesOnEveryRecordBlamesNone(t *testing.T) {
	t.Parallel()
	property.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		w.run(time.Duration(rapid.IntRange(0, 10).Draw(t, "good ticks"))*tick, never)
		for i := range w.members {
			w.die(i)
		}
		deaths := rapid.IntRange(1, 30).Draw(t, "deaths")
		w.broken, w.moves = true, 200
		w.run(12*time.Second, func() bool { return w.crashes >= deaths })
		w.broken, w.moves = false, 0
		if w.mustFinish(); len(w.blamed) > 0 {
			t.Fatalf("%v are blamed", w.blamed)
		}
	})
}

func TestWithoutACrashOneCommitIsAskedForAndNoCallWaits(t *testing.T) {
	t.Parallel()
	property.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.IntRange(1, 4).Draw(t, "partitions"), records, 1)
		if w.mustFinish(); w.askedCommits != 1 {
			t.Errorf("%d commits were asked for", w.askedCommits)
		}
		w.move(w.members[0])
		for _, o := range w.members[0].owned {
			if o.Searching() {
				t.Errorf("a clean move leaves %+v", o.notes)
			}
		}
	})
}
