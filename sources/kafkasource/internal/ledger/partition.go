package ledger

import (
	"cmp"
	"maps"
	"sync/atomic"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/crash"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/credit"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/staging"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/tracker"
)

// A Start is where an assignment of a partition begins.
type Start struct {
	// Notes.Base is offsets.Unknown for the start of the log.
	Notes   offsets.Notes
	Stamp   offsets.Stamp
	Crashes offsets.Crashes
	// Commit is what the group holds, if its offset is known.
	Commit driver.Commit
	// EpochStarts count only if the commit has an epoch.
	EpochStarts []offsets.EpochStart
	// Refusals come from an earlier assignment, by [Partition.Start].
	Refusals staging.Refusals
	// Cut, if set, is a part of the log that was cut off while records in it were set aside.
	Cut *Cut
	// OwnKeys is true if the backlogs are known to be of this pipeline's keys.
	OwnKeys bool
	// ByOption is true if the group has no commit, and a start option chose the base.
	ByOption bool
	// SameTopic is true if the topic's id shows that nothing here is of another log.
	SameTopic bool
}

// HasCommit reports whether it goes on from where the group was.
func (s Start) HasCommit() bool { return s.Notes.Base != offsets.Unknown && !s.ByOption }

// AtLogStart returns the start of a partition that has no commit.
func AtLogStart() Start {
	return Start{Notes: offsets.Notes{Base: offsets.Unknown}, Commit: driver.Commit{Position: driver.LogStart}}
}

// AtCommit returns a start that is safe also with an error, which says why the commit's notes are ignored.
func AtCommit(commit driver.Commit) (Start, error) {
	notes, err := offsets.Decode(commit.Offset, commit.Metadata)
	start := Start{Commit: commit}
	start.Notes, start.Stamp = notes.CutStamp()
	start.Notes, start.Crashes = start.Notes.CutCrashes()
	start.Notes, start.EpochStarts = start.Notes.CutEpochStarts()
	return start, err
}

// An Assignment describes a partition to be opened.
type Assignment struct {
	driver.TopicPartition
	Start
	// End, unless it is zero, is where reading stops for good.
	End int64
	// Delayed is true if its records wait to fall due. They must not take credit that others could use.
	Delayed bool
	// Derived is true if its keys are those of a KeyBy. Notes.Derived must agree, if there are backlogs.
	Derived bool
	// Marks returns a copy of the numbers that operators keep with a commit at offset. It is called with the ledger locked.
	Marks func(offset int64) map[string]int64
	// Failing, if set, likewise returns the keys that keep failing.
	Failing func() []offsets.FailingKey
	// Guard may be nil.
	Guard Guard
	// Premature, if set, reports whether it must not be committed yet. It is called with the ledger locked.
	Premature func() bool
}

// A Guard keeps what a partition's commits say of crashes, as a [crash.Partition] does. It is called with the ledger locked.
type Guard interface {
	Propose() crash.Proposal
	Committed(proposal crash.Proposal, base int64)
}

// A Partition is one assignment of one partition. One that returns, or is read again from an
// earlier offset, is opened anew, so that late results change nothing.
type Partition struct {
	ledger    *Ledger
	id        driver.TopicPartition
	base      int64 // where it began
	end       int64 // that of its Assignment
	marks     func(offset int64) map[string]int64
	clocks    map[string]int64 // the marks that ticks have committed
	failing   func() []offsets.FailingKey
	guard     Guard
	premature func() bool // may be nil
	// begun and ended count the records and pins that have entered the pipeline, and left it.
	begun atomic.Int64
	ended int64

	tracker *tracker.Tracker
	account *credit.Account
	staging *staging.Buffer // nil unless exactly-once
	waiter  *waiter
	// refuses is true if it began with refusals. It never changes: one that comes later spoils the partition.
	refuses bool
	stamp   offsets.Stamp
	epoch   leaderEpoch
	// sameTopic is that of its Start.
	sameTopic bool
	inLog     bool // the client has found the tracker's next offset in the log
	// seek, unless it is zero, is where fetching goes on instead.
	seek       int64
	seekFailed bool
	// cut is nil unless its report has yet to settle. cutAt is that of NoteCut, or offsets.Unknown.
	cut   *Cut
	cutAt int64
	starvation
	setAside
	screens atomic.Bool

	// committed is the last commit that the broker is known to hold, and renewed is true if this assignment made it.
	committed driver.Commit
	renewed   bool
	// finished counts the settlements that were not abandoned, and vouched those that a commit has seen.
	finished, vouched int64

	revoked, stale, closed bool
}

// Open adds a partition.
func (l *Ledger) Open(a Assignment) *Partition {
	p := &Partition{
		ledger: l, id: a.TopicPartition, base: a.Notes.Base, end: a.End, marks: a.Marks, failing: a.Failing, guard: a.Guard, premature: a.Premature,
		tracker: tracker.New(a.Notes),
		stamp:   a.Stamp, epoch: newLeaderEpoch(a.Start), committed: a.Commit, cut: a.Cut, cutAt: offsets.Unknown,
		sameTopic: a.SameTopic, refuses: len(a.Refusals) > 0,
	}
	if p.inherit(a.Notes, a.Derived); a.Derived && len(a.Notes.Backlogs) > 0 && !a.OwnKeys {
		p.check = newKeyCheck(a.Notes)
	}
	if l.exactlyOnce {
		p.staging = staging.NewBuffer(p.tracker, a.Notes, a.Refusals)
	}
	l.lock()
	defer l.mu.Unlock()
	l.wake()
	p.account, l.partitions[p] = l.pool.Open(!a.Delayed), struct{}{}
	return p
}

func (p *Partition) stopsBy(offset int64) bool { return p.end > 0 && offset >= p.end }

// marksAt returns the marks of a commit at offset, which moves some clocks.
func (p *Partition) marksAt(offset int64, moved map[string]int64) map[string]int64 {
	marks := p.marks(offset)
	if marks == nil && len(p.clocks)+len(moved) > 0 {
		marks = map[string]int64{}
	}
	maps.Copy(marks, p.clocks)
	maps.Copy(marks, moved)
	return marks
}

// Revoke notes that the partition is being taken away. The channel is closed once nothing of
// it is in the pipeline.
func (p *Partition) Revoke() (drained <-chan struct{}) {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	p.revoked = true
	return p.waitFor(func() bool { return p.ended == p.begun.Load() }, false)
}

// Close returns the partition's credit. Nothing more of it is committed.
func (p *Partition) Close() {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	p.closed = true
	p.dropWaiter()
	p.account.Close()
	p.freeze(Credit{})
	p.unblock()
	if p.staging != nil {
		p.staging.Close()
	}
	delete(p.ledger.partitions, p)
}

// ObserveTopic takes the present id of the partition's topic. If that was recreated, the
// partition becomes stale.
func (p *Partition) ObserveTopic(id offsets.TopicID) {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	if !id.Replaces(p.stamp.Topic) {
		if id.Differs(p.stamp.Topic) { // a mirror's epochs are its own
			p.sameTopic, p.epoch.number, p.epoch.starts = false, driver.Unknown, nil
		}
		p.stamp.Topic = cmp.Or(id, p.stamp.Topic)
		return
	}
	if p.stale = true; p.staging != nil {
		p.staging.Close()
	}
}

// Start returns where the partition began, for the assignment that reads it again if nothing was committed since.
func (p *Partition) Start() Start {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	start := AtLogStart()
	if start.Notes.Base, start.Stamp = p.base, p.stamp; p.staging != nil {
		start.Refusals = p.staging.Refusals()
	}
	return start
}
