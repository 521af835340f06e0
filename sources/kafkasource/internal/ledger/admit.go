package ledger

import (
	"time"

	"github.com/eddy/eddy/internal/driver"
)

// An Entry is what the ledger knows of a record.
type Entry struct {
	Offset int64
	// Key is zero for none.
	Key   uint64
	Bytes int
	// Since is when it was read, or falls due.
	Since time.Time
	// Skip is true if it needs no work. Admit sets it for a record that an earlier owner finished.
	Skip bool
}

// A Batch is a run of records as it was fetched, from the partition's next offset or beyond.
type Batch struct {
	Entries []Entry
	// Next is the offset at which the log goes on, and the leader epoch of the entries.
	Next driver.Position
	// LogEnd may be driver.Unknown.
	LogEnd int64
}

// An Admission tells what became of a batch.
type Admission struct {
	// Entries is how many were taken, from the first. It is at least one, if there are any.
	Entries int
	// Exhausted is true if the partition has no credit left.
	Exhausted bool
	// Owed is how many records of credit all partitions use, with these.
	Owed int
	// Skipped is true if the partition goes on elsewhere than after the batch; see [Partition.Next].
	Skipped bool
	// Distrust, unless empty, says why the notes of the last owner are ignored from here on.
	Distrust string
	// Cut is as in a [Start].
	Cut *Cut
}

// Admit takes as much of a batch as there is credit for.
func (p *Partition) Admit(b Batch) (a Admission) {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	p.ledger.wake()
	p.checkEnd(b.LogEnd, &a)
	if p.seek != 0 && !p.land(b) {
		for i := range b.Entries {
			b.Entries[i].Skip = true
		}
		a.Entries, a.Skipped = len(b.Entries), p.seek == 0
		return a
	}
	for room := p.account.Room(); a.Entries < len(b.Entries) && !a.Exhausted; a.Entries++ {
		e := &b.Entries[a.Entries]
		if epoch := p.epoch.number; p.epoch.read(p.tracker, e.Offset, b.Next.Epoch) {
			if b.Next.Epoch < epoch {
				epoch = driver.Unknown // no search by epochs would find this cut
			}
			a.Distrust, a.Cut = "the log was cut since they were made", p.forgetInherited(e.Offset, epoch)
		}
		if e.Skip = e.Skip || !p.tracker.Track(e.Offset, e.Key, e.Bytes, e.Since); e.Skip {
			p.tracker.Advance(e.Offset + 1)
			continue
		}
		room.Records, room.Bytes = room.Records-1, room.Bytes-e.Bytes
		a.Exhausted = room.Records <= 0 || room.Bytes <= 0
	}
	if a.Entries == len(b.Entries) {
		p.tracker.Advance(b.Next.Offset)
		p.checkEnd(b.LogEnd, &a)
		a.Skipped = p.skipDone(b.LogEnd)
	}
	p.inLog = true
	p.balance()
	a.Owed = p.ledger.pool.UsedRecords()
	return a
}

// checkEnd drops inherited notes that reach beyond the log's end. Where epochs tell old records
// from new, the notes hold until a new one comes, so that nothing before the cut is repeated. Only
// keys that are set aside cannot wait for that, once reading has got to the end.
func (p *Partition) checkEnd(logEnd int64, a *Admission) {
	if logEnd == driver.Unknown || p.recognizesRecords() && (p.tracker.Next() < logEnd || len(p.aside) == 0) {
		return
	}
	if p.tracker.Disinherit(logEnd) {
		a.Distrust, a.Cut = "they reach beyond the end of the log", p.forgetInherited(min(logEnd, p.tracker.Next()), p.epoch.number)
	}
}

// recognizesRecords reports whether a record's epoch tells if it is the one that was read at its offset.
func (p *Partition) recognizesRecords() bool { return p.sameTopic && p.epoch.number != driver.Unknown }

// skipDone has the partition seek to near the end of a long stretch that the last owner finished.
// The tracker stays where it is until a record there has shown that the log was not cut.
func (p *Partition) skipDone(logEnd int64) bool {
	const worthASeek, margin = 10_000, 1000
	to := p.tracker.InheritedRun() - margin
	if to-p.tracker.Next() < worthASeek || to > logEnd || p.seekFailed {
		return false
	}
	p.seek = to
	return true
}

// land reports whether a batch that follows a seek is of the log that the notes tell of. If it
// may be of another, the stretch is read after all, which finds the cut.
func (p *Partition) land(b Batch) bool {
	if len(b.Entries) == 0 && b.Next.Offset < p.tracker.InheritedRun() && !p.stopsBy(b.Next.Offset) {
		p.seek = max(p.seek, b.Next.Offset)
		return false
	}
	replaced := p.epoch.isReplaced(b.Next.Offset-1, b.Next.Epoch)
	p.seek, p.seekFailed = 0, replaced || len(b.Entries) == 0 || !p.tracker.Inherits()
	return !p.seekFailed
}

// Next returns where fetching goes on.
func (p *Partition) Next() driver.Position {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	if p.seek != 0 {
		return driver.Position{Offset: p.seek, Epoch: driver.Unknown}
	}
	return driver.Position{Offset: p.tracker.Next(), Epoch: p.epoch.before(p.tracker.Next())}
}
