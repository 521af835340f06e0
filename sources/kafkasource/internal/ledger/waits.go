package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/wire/offsets"
)

const (
	// A record is stuck once it will have waited this long since its first failure.
	stuckWait = 250 * time.Millisecond
	// notedWait is the same for a wait to go into the notes.
	notedWait = time.Second
	// mostWaits bounds a partition's memory in an outage. It is more than the notes can hold.
	mostWaits = 2048
)

// A Wait says that a record waits for another attempt.
type Wait struct {
	// Step is from offsets.StepOf.
	Step       uint8
	Attempts   int
	Since, Due time.Time
	Err        error
	// BlocksKey is true if its key may be set aside.
	BlocksKey bool
}

type wait struct {
	Wait
	// key is zero unless it blocks that.
	key uint64
	// inherited is true until the record has been read again.
	inherited bool
}

// Wait notes that an unsettled record waits. That holds until it settles. Its caller has a
// stage locked, so it never waits for the ledger, which a proposal may hold for long.
func (p *Partition) Wait(offset int64, w Wait) {
	if w.Due.Sub(w.Since) >= stuckWait {
		p.ledger.inbox.add(event{partition: p, offset: offset, wait: new(w)})
	}
}

func (p *Partition) beginWait(offset int64, w Wait) {
	key, unsettled := p.tracker.KeyOf(offset)
	_, known := p.waits[offset]
	if !unsettled || p.closed || !known && len(p.waits) >= mostWaits && p.aside[key] == nil {
		return
	}
	p.endWait(offset)
	if !w.BlocksKey {
		key = 0
	}
	if p.waits[offset] = (wait{Wait: w, key: key}); key == 0 {
		return
	}
	p.stuck[key]++
	p.blocked[key]++
	if p.restartRounds(key); p.derived && !known {
		for other := range p.ledger.partitions {
			other.restartRounds(key)
		}
	}
}

func (p *Partition) restartRounds(key uint64) {
	if k := p.aside[key]; k != nil {
		k.quota, k.round = 0, 0
	}
}

func countDown(counts map[uint64]int, key uint64, n int) {
	if counts[key] -= n; counts[key] == 0 {
		delete(counts, key)
	}
}

// unblock is for a partition that is closed, whose waits hold up no other's records any more.
func (p *Partition) unblock() {
	for key, n := range p.stuck {
		countDown(p.blocked, key, n)
	}
	clear(p.stuck)
}

func (p *Partition) endWait(offset int64) {
	w, waited := p.waits[offset]
	if !waited {
		return
	}
	if delete(p.waits, offset); w.inherited {
		p.inheritedWaits--
	}
	if w.key != 0 && !p.closed {
		countDown(p.stuck, w.key, 1)
		countDown(p.blocked, w.key, 1)
	}
}

func (p *Partition) inheritWaits(noted []offsets.Wait) {
	for _, w := range noted {
		p.waits[w.Offset] = wait{Step: w.Step, Attempts: w.Attempts, Since: time.Unix(w.Since, 0), Due: time.Unix(w.Due, 0), inherited: true}
	}
	p.inheritedWaits = len(p.waits)
}

// claimWait returns what an earlier owner noted of a record that is about to be dispatched, or nil.
func (p *Partition) claimWait(offset int64) *Wait {
	w := p.waits[offset]
	if !w.inherited {
		return nil
	}
	w.inherited = false
	p.waits[offset] = w
	p.inheritedWaits--
	return new(w.Wait)
}

// dropLostWaits forgets those of records that the log no longer had.
func (p *Partition) dropLostWaits() {
	passed := p.tracker.Next()
	for _, k := range p.aside {
		if k.Pending() {
			passed = min(passed, k.Next)
		}
	}
	for offset, w := range p.waits {
		if w.inherited && offset < passed && !p.tracker.Holds(offset) {
			p.endWait(offset)
		}
	}
}

func (p *Partition) notedWaits(base int64) (noted []offsets.Wait) {
	for offset, w := range p.waits {
		if offset >= base && (w.Due.Sub(w.Since) >= notedWait || w.inherited) {
			noted = append(noted, offsets.Wait{Offset: offset, Step: w.Step, Attempts: w.Attempts, Since: offsets.SecondsOf(w.Since), Due: offsets.SecondsOf(w.Due)})
		}
	}
	slices.SortFunc(noted, func(a, b offsets.Wait) int { return cmp.Compare(a.Offset, b.Offset) })
	return noted
}
