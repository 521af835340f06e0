package ledger

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/crash"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/staging"
)

// A Ref names an unsettled record.
type Ref struct {
	Partition *Partition
	Offset    int64
}

// Stage keeps an output of an exactly-once ledger until all the records that it was made from
// can enter a transaction. If the broker refused the output before, it returns that error.
func (l *Ledger) Stage(output link.Output, from []Ref) error {
	staged := staging.NewOutput(&output)
	if len(from) == 1 && !from[0].Partition.refuses {
		l.post(event{partition: from[0].Partition, offset: from[0].Offset, output: staged})
		return nil
	}
	refs := make([]staging.Ref, len(from))
	l.lock()
	defer l.mu.Unlock()
	for i, ref := range from {
		if err := ref.Partition.staging.Refusal(ref.Offset, staged); err != nil {
			return err
		}
		refs[i] = staging.Ref{Buffer: ref.Partition.staging, Offset: ref.Offset}
	}
	l.staged++
	staging.Stage(staged, l.staged, refs)
	return nil
}

// Holds reports whether p is one of this ledger's, open or closed.
func (l *Ledger) Holds(p *Partition) bool { return p.ledger == l }

// A Proposal is what one commit or transaction is to write. It is void once another is made.
type Proposal struct {
	// Commits leaves out the partitions for which nothing would change. It may be empty.
	Commits map[driver.TopicPartition]driver.Commit
	// Outputs must become visible together with the commits.
	Outputs []*driver.Output
	// Clocks holds the watermarks that the commits move, by the names of their marks.
	Clocks map[driver.TopicPartition]map[string]int64
	// Overflowed lists the partitions that have more finished than their notes can tell.
	Overflowed []driver.TopicPartition

	ledger     *Ledger
	partitions []*Partition
	release    staging.Release
	staged     []*staging.Output // the release's
	// seen is empty in a renewal.
	seen map[*Partition]seen
}

// seen is a partition as a proposal found it.
type seen struct {
	finished int64
	crashes  crash.Proposal
}

func (l *Ledger) newProposal() *Proposal {
	return &Proposal{ledger: l, Commits: map[driver.TopicPartition]driver.Commit{}}
}

func (r *Proposal) add(p *Partition, commit driver.Commit) {
	if commit.Offset != offsets.Unknown {
		r.Commits[p.id], r.partitions = commit, append(r.partitions, p)
	}
}

// Propose returns the commit of all that is settled, with notes of about notesLimit bytes at most.
func (l *Ledger) Propose(notesLimit int) *Proposal {
	r := l.propose(notesLimit)
	// Without the lock, for which the whole pipeline would wait.
	r.staged = r.release.Outputs()
	r.Outputs = make([]*driver.Output, len(r.staged))
	for i, o := range r.staged {
		r.Outputs[i] = &o.Output
	}
	l.lock() // what was posted meanwhile may make the next commit due
	l.mu.Unlock()
	return r
}

func (l *Ledger) propose(notesLimit int) *Proposal {
	l.lock()
	defer l.mu.Unlock()
	r := l.newProposal()
	defer l.reviewIdle(r)
	current := slices.DeleteFunc(slices.Collect(maps.Keys(l.partitions)), func(p *Partition) bool {
		return p.stale || p.premature != nil && p.premature()
	})
	l.notesLimit, l.wanted = notesLimit, false
	r.seen = make(map[*Partition]seen, len(current))
	for _, p := range current {
		p.reviewKeys(time.Now(), true)
		now := seen{finished: p.finished}
		if p.guard != nil {
			now.crashes = p.guard.Propose()
		}
		r.seen[p] = now
	}
	if l.exactlyOnce {
		r.plan(current, notesLimit)
		return r
	}
	for _, p := range current {
		r.addNotes(p, p.tracker.Notes(), notesLimit)
	}
	return r
}

func (r *Proposal) plan(partitions []*Partition, notesLimit int) {
	r.ledger.ready = 0
	buffers := make([]*staging.Buffer, len(partitions))
	crashes := 0 // without a crash, the plan's slack has room for them
	forMarks := 0
	for i, p := range partitions {
		buffers[i], forMarks = p.staging, max(forMarks, p.roomForMarks())
		p.staging.Withhold(p.cut != nil)
		if noted := r.seen[p].crashes; noted.Count > 0 {
			crashes = max(crashes, noted.Size())
		}
	}
	r.release = staging.Plan(buffers, notesLimit-offsets.StampSize-crashes-forMarks)
	r.Clocks = map[driver.TopicPartition]map[string]int64{}
	for i, p := range partitions {
		if p.stale = p.staging.Spoiled(); !p.stale {
			p.renewed, r.Clocks[p.id] = p.renewed && !r.release.Changes[i] && r.release.Clocks[i] == nil, r.release.Clocks[i]
			r.addNotes(p, r.release.Notes[i], notesLimit)
		}
		if r.release.Overflowed[i] {
			r.Overflowed = append(r.Overflowed, p.id)
		}
	}
}

// roomForMarks returns the most bytes that the partition's marks can take in its notes.
func (p *Partition) roomForMarks() (bytes int) {
	const perMark = 24
	if p.epoch.number > 0 {
		bytes = len(p.epoch.starts) * offsets.EpochStartSize
	}
	for name := range p.marksAt(p.committed.Offset, p.staging.LatestClocks()) {
		bytes += 3*len(name) + perMark
	}
	return bytes
}

// addNotes keeps a partition's first commit even if it changes nothing, since the one that it
// inherited may be about to expire.
func (r *Proposal) addNotes(p *Partition, notes offsets.Notes, limit int) {
	if p.cut != nil {
		if p.guard != nil { // or the report of the cut would wait behind records that wait for a commit
			p.guard.Committed(r.seen[p].crashes, p.committed.Offset)
		}
		return
	}
	notes = p.complete(notes)
	notes.Marks = p.marksAt(notes.Base, r.Clocks[p.id]) // last, so that they are never older than the offset
	crashes := r.seen[p].crashes
	metadata, whole := notes.Stamped(p.stamp).WithEpochStarts(p.epoch.starts).WithCrashes(crashes.Crashes).Encode(limit)
	switch {
	case !whole && p.staging != nil:
		// Cutting the notes would have committed outputs written again.
		// The backlogs' counts, which are only for show, may have grown since they fitted.
		notes.Waits, notes.Failing = nil, nil
		for i := range notes.Backlogs {
			notes.Backlogs[i].Records = 0
		}
		metadata, _ = notes.Encode(math.MaxInt)
	case len(metadata) > limit:
		metadata, whole = notes.Encode(limit) // the marks leave no room for the stamp
	}
	if !whole && p.staging == nil {
		r.Overflowed = append(r.Overflowed, p.id)
	}
	commit := driver.Commit{Offset: notes.Base, Epoch: p.epoch.number, Metadata: metadata}
	if commit.Offset != p.committed.Offset || commit.Metadata != p.committed.Metadata || !p.renewed || crashes.Due {
		r.add(p, commit)
	} else {
		p.vouched = p.finished
	}
}

func (p *Partition) complete(notes offsets.Notes) offsets.Notes {
	notes.Waits, notes.Derived = p.notedWaits(notes.Base), p.derived
	if p.failing != nil {
		notes.Failing = p.failing()
	}
	return notes
}

// HasUncommitted reports whether work has finished since the last commit that succeeded.
func (l *Ledger) HasUncommitted() bool {
	l.lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(l.partitions)), func(p *Partition) bool { return p.finished != p.vouched })
}

// Renew returns each partition's last commit, to be made again.
func (l *Ledger) Renew() *Proposal {
	l.lock()
	defer l.mu.Unlock()
	r := l.newProposal()
	for p := range l.partitions {
		// A revoked partition's could land after its next owner's.
		if !p.stale && !p.revoked {
			r.add(p, p.committed)
		}
	}
	return r
}

// Current reports whether none of the proposal's partitions has been closed, or become stale.
func (r *Proposal) Current() bool {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	return !slices.ContainsFunc(r.partitions, func(p *Partition) bool { return p.closed || p.stale })
}

// Conclude takes the outcome. Outputs stay staged until they are committed, so an abort costs
// only another try. A partition becomes stale only if its staged work cannot be used.
func (r *Proposal) Conclude(result driver.Result) {
	l := r.ledger
	l.lock()
	defer l.mu.Unlock()
	if result.Err == nil {
		r.release.Committed()
		for _, p := range r.partitions {
			p.committed, p.renewed = r.Commits[p.id], true
			if was, proposed := r.seen[p]; proposed {
				if p.vouched = was.finished; p.guard != nil {
					p.guard.Committed(was.crashes, p.committed.Offset)
				}
			}
			if moved := r.Clocks[p.id]; p.clocks == nil {
				p.clocks = moved
			} else {
				maps.Copy(p.clocks, moved)
			}
		}
	}
	for i, err := range result.Refused {
		if i < len(r.staged) { // the caller may have added its own
			r.staged[i].Refuse(err, driver.IsTooLarge(err))
		}
	}
	for _, p := range r.partitions { // also those that were closed meanwhile
		p.stale = p.stale || result.InDoubt
	}
	for p := range l.partitions {
		p.stale = p.stale || result.InDoubt || (p.staging != nil && p.staging.Spoiled())
		p.balance()
	}
}
