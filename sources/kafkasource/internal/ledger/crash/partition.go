// Package crash finds the record that kills a process, from what the commits of its partition
// tell the next owner. It spends commits to save crashes:
//
//   - after one crash, few records run at once, and a commit says beforehand how far they reach;
//   - after two, those run alone in the process, each named in a commit first;
//   - a record is blamed once the process has died three times with its name in the commit. Two would
//     not do: each new owner begins with the same records, so kills from outside can hit one twice.
//
// Two of those deaths must count. One does if another record, a witness, had just succeeded in that
// process, or if the crash before it counted. So a build that dies on every record blames none. And
// where a process has seen that a crash came from outside, the next few are pardoned.
//
// It does no I/O and has no clock. Nothing here is safe for concurrent use.
package crash

import (
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/wire/offsets"
)

const (
	// lookahead is how many offsets one commit lets start, after a crash.
	lookahead = 128
	// A killer runs within a commit interval of the last commit, so the search ends after a
	// time without a new suspect, or after many records.
	searchTime, searchRecords = 30 * time.Second, 200_000
	// mostAlone bounds what two crashes from outside cost a partition.
	mostAlone = 1024
	// mostNamed bounds the notes.
	mostNamed = 8
	// witnessWait is how long a suspect waits for another record to succeed.
	witnessWait = 5 * time.Second
	// markWait is how long the first record waits for the commit that says that the owner runs.
	markWait = 2 * time.Second
	// For pardonTime after a crash from outside, a pipeline has that many crashes of its partitions pardoned.
	pardonTime, mostPardons = 2 * time.Minute, 3
)

// A Pipeline is the steps that the records of some partitions pass, in one run.
type Pipeline struct {
	// succeeded and keyed are true once a record has, or has had its key worked out, since the last crash was learnt of.
	succeeded, keyed bool
	dispatched       int
	// window holds the unsettled records that were dispatched in a search.
	window map[Ref]struct{}
	// pardonsUntil is pardonTime after it last saw that a crash came from outside.
	pardonsUntil time.Time
}

// Survived notes that what others take for a crash was no record's doing, as when the process
// has lost its partitions and lives. Such trouble comes in runs, which would slow the pipeline to
// a commit for each record, and sooner or later hit one of them three times.
func (l *Pipeline) Survived(now time.Time) { l.pardonsUntil = now.Add(pardonTime) }

// Succeeded notes that a record has passed the whole pipeline.
func (l *Pipeline) Succeeded() { l.succeeded = true }

// Keyed notes that a probe has found a record's key.
func (l *Pipeline) Keyed() { l.keyed = true }

// A Partition is one assignment of one partition.
type Partition struct {
	process  *Process
	pipeline *Pipeline
	notes    offsets.Crashes
	base     int64
	opened   time.Time

	// stored is the last proposal that is known to be committed. version counts the changes of which record is alone.
	stored  Proposal
	version int
	// wanted is true while a commit is due.
	wanted bool
	// markBy and witnessBy are when those waits end, once they have begun.
	markBy, witnessBy time.Time
	// relaxed is when the search ended, or zero.
	relaxed  time.Time
	ranAlone int
	// unsettled holds the blamed records that are with the failure handlers.
	unsettled map[int64]bool
}

// Open adds a partition, whose commit is at base and has those notes.
func (s *Process) Open(l *Pipeline, base int64, notes offsets.Crashes, now time.Time) *Partition {
	p := &Partition{process: s, pipeline: l, notes: notes, base: base, opened: now, unsettled: map[int64]bool{}}
	p.notes.Records = map[int64]offsets.Suspicion{}
	maps.Copy(p.notes.Records, notes.Records)
	switch {
	case !notes.Running:
	case notes.Pardons > 0 || now.Before(l.pardonsUntil):
		p.notes.Count++
		p.pardon(max(0, notes.Pardons-1))
		p.notes = p.notes.Released()
	default:
		p.countCrash()
	}
	p.notes.Running, p.notes.Started = true, 0
	if p.prune(); p.notes.Count > 0 {
		l.succeeded, l.keyed, l.dispatched = false, false, 0
	}
	s.partitions = append(s.partitions, p)
	return p
}

func (p *Partition) countCrash() {
	n, named := &p.notes, false
	for offset, was := range n.Records {
		if was&offsets.Blamed != 0 {
			continue
		}
		is := was &^ (offsets.Name | offsets.Latest)
		switch {
		case was&offsets.Alone == 0:
		case was&offsets.Counts == 0:
			// It falls if an earlier record ran for want of a witness, as the doubted ones may hold every key.
			n.Doubted = offset + 1
			is |= offsets.Extra
		case was&offsets.Struck == 0:
			is |= offsets.Struck | offsets.Latest
		case was&offsets.Extra == 0:
			is |= offsets.Extra | offsets.Latest
		default:
			is = offsets.Blamed | was&offsets.Keyless
		}
		if n.Records[offset] = is; was&offsets.Alone != 0 {
			// A second killer may lie just beyond the suspects, and would waste a crash if it ran unnamed.
			named, n.Suspects = true, max(n.Suspects, offset+lookahead)
		}
	}
	if n.Count++; !named {
		n.Suspects = max(n.Suspects, n.Started)
	}
}

// pardon clears the suspects, and has that many more crashes make none.
func (p *Partition) pardon(crashes int) {
	p.notes.Pardons, p.notes.Suspects, p.notes.Doubted, p.witnessBy = min(crashes, mostPardons), 0, 0, time.Time{}
	for offset := range p.notes.Records {
		p.update(offset, 0, offsets.Evidence)
	}
}

// prune forgets what the commit has passed, and makes room for one more name.
func (p *Partition) prune() {
	n := &p.notes
	maps.DeleteFunc(n.Records, func(offset int64, s offsets.Suspicion) bool {
		return s == 0 || offset < p.base && s&offsets.Alone == 0
	})
	for _, end := range []*int64{&n.Suspects, &n.Doubted} {
		if *end <= p.base {
			*end = 0
		}
	}
	if len(n.Records) < mostNamed {
		return
	}
	// Two that died without a witness may be killers side by side. More tell of a broken build, and the
	// oldest of them goes first. Then the oldest that was sent, or else the newest of all.
	known := slices.Sorted(maps.Keys(n.Records))
	unwitnessed := slices.DeleteFunc(slices.Clone(known), func(offset int64) bool { return n.Records[offset] != offsets.Extra })
	if len(unwitnessed) > 2 {
		delete(n.Records, unwitnessed[0])
	} else if i := slices.IndexFunc(known, func(offset int64) bool { return n.Records[offset]&offsets.Sent != 0 }); i >= 0 {
		delete(n.Records, known[i])
	} else if last := known[len(known)-1]; n.Records[last]&offsets.Alone == 0 {
		delete(n.Records, last)
	}
}

// A Proposal is what a commit is to note.
type Proposal struct {
	offsets.Crashes
	// Due is true if calls wait for it, so that it must be committed even if it seems to change nothing.
	Due     bool
	version int
}

// Propose returns the notes for a commit.
func (p *Partition) Propose() Proposal {
	proposal := Proposal{Crashes: p.notes, Due: p.wanted || p.renamed(), version: p.version}
	proposal.Records = maps.Clone(p.notes.Records)
	return proposal
}

// Committed notes that the group holds the last proposal, in a commit at base.
func (p *Partition) Committed(proposal Proposal, base int64) {
	p.stored, p.base, p.wanted = proposal, base, false
	p.prune()
}

// CommitDue reports whether the next commit should not wait for its time.
func (p *Partition) CommitDue() bool { return p.wanted }

// renamed reports whether the commit may name another record than the one that runs alone, if any.
func (p *Partition) renamed() bool { return p.stored.version != p.version }

// Release notes a clean end, for the last commit. If the run stops with a blamed record that no
// handler took, that gets another try, as the next build may be mended.
func (p *Partition) Release(stopping bool) {
	if t := p.process.turn; t != nil && t.Partition == p {
		p.process.endTurn()
	}
	p.notes.Running, p.notes.Started = false, 0
	for offset := range p.unsettled {
		if stopping {
			p.notes.Records[offset] = offsets.Evidence
			p.notes.Count = max(p.notes.Count, 1)
		}
	}
}

// Close removes the partition.
func (p *Partition) Close() {
	p.Release(false)
	p.process.partitions = slices.DeleteFunc(p.process.partitions, func(other *Partition) bool { return other == p })
	maps.DeleteFunc(p.pipeline.window, func(r Ref, _ struct{}) bool { return r.Partition == p })
}

// Forget drops what is known of the records from an offset on, as the log now has others there.
func (p *Partition) Forget(from int64) {
	maps.DeleteFunc(p.notes.Records, func(offset int64, s offsets.Suspicion) bool { return offset >= from && s&offsets.Alone == 0 })
}

// Searching reports whether the pipeline's calls must ask for their turn.
func (p *Partition) Searching() bool { return p.notes.Count > 0 }

// Calm reports whether its records can be dispatched without asking.
func (p *Partition) Calm(now time.Time) bool {
	return p.marked(now) && !p.Searching() && len(p.notes.Records) == 0
}

func (p *Partition) marked(now time.Time) bool {
	return p.stored.Running || !p.markBy.IsZero() && !now.Before(p.markBy)
}

// throttled reports whether few records run at once.
func (p *Partition) throttled() bool { return p.Searching() && p.relaxed.IsZero() && p.notes.Running }

// Isolating reports whether some of its records must run alone.
func (p *Partition) Isolating() bool {
	struck := func(s offsets.Suspicion) bool { return s&offsets.Struck != 0 }
	return p.throttled() && (p.notes.Suspects > 0 || slices.ContainsFunc(slices.Collect(maps.Values(p.notes.Records)), struck))
}

func (p *Partition) runsAlone(offset int64) bool {
	s := p.notes.Records[offset]
	if !p.throttled() || s&offsets.Blamed != 0 {
		return false
	}
	// A witness may be a killer too, and had better show it alone.
	return s&offsets.Struck != 0 || p.ranAlone < mostAlone && (offset < p.notes.Suspects || !p.witnessBy.IsZero() && !p.pipeline.succeeded)
}

// AwaitsWitness reports whether a record should let others go first, so that its next death counts.
func (p *Partition) AwaitsWitness(offset int64, now time.Time) bool {
	s := p.notes.Records[offset]
	// Witnesses may be scarce, and the death that makes Extra needs none.
	needsOne := s&offsets.Struck != 0 && s&offsets.Extra != 0 || s&offsets.Struck == 0 && offset < p.notes.Doubted
	if !needsOne || !p.throttled() || p.pipeline.succeeded || s&offsets.Blamed != 0 {
		return false
	}
	if p.witnessBy.IsZero() {
		p.witnessBy = now.Add(witnessWait)
	}
	return now.Before(p.witnessBy)
}

// Known returns what is known of a record.
func (p *Partition) Known(offset int64) offsets.Suspicion { return p.notes.Records[offset] }

// Send notes that a blamed record goes to the failure handlers.
func (p *Partition) Send(offset int64) {
	p.update(offset, offsets.Blamed|offsets.Sent, 0)
	p.unsettled[offset] = true
}

// Settle notes that a record has left the pipeline, and whether its work was done.
func (p *Partition) Settle(offset int64, done bool) {
	r := Ref{p, offset}
	delete(p.pipeline.window, r)
	if t := p.process.turn; t != nil && t.Ref == r {
		t.over = true
	}
	if done && p.notes.Records[offset]&offsets.Struck != 0 {
		p.pipeline.Survived(p.process.lastCall)
	}
	if done {
		delete(p.unsettled, offset)
		p.update(offset, 0, offsets.Evidence)
	}
}

func (p *Partition) update(offset int64, set, unset offsets.Suspicion) {
	if p.notes.Records[offset] = p.notes.Records[offset]&^unset | set; p.notes.Records[offset] == 0 {
		delete(p.notes.Records, offset)
	}
}

// review ends the search. A call that began in it may yet kill, so the count stays until those have returned.
func (p *Partition) review(now time.Time) {
	s := p.process
	if p.Searching() && now.Before(p.pipeline.pardonsUntil) {
		p.pardon(mostPardons)
	}
	if p.throttled() && s.turn == nil {
		quiet := now.Sub(p.opened) >= searchTime && now.Sub(s.lastSuspect) >= searchTime
		if quiet || p.pipeline.dispatched >= searchRecords && !p.Isolating() {
			p.relaxed = now
		}
	}
	if p.relaxed.IsZero() || !p.Searching() {
		return
	}
	for c := range s.running {
		if c.began.Before(p.relaxed) && slices.ContainsFunc(c.Records, func(r Ref) bool { return r.Partition == p }) {
			return
		}
	}
	maps.DeleteFunc(p.notes.Records, func(_ int64, s offsets.Suspicion) bool { return s&offsets.Blamed == 0 })
	p.notes = offsets.Crashes{Running: p.notes.Running, Records: p.notes.Records}
}
