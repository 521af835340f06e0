package ledger

import "time"

const (
	// stuckAfter is how long a starved partition waits for its low mark while nothing settles.
	stuckAfter = 250 * time.Millisecond
	sweepEvery = time.Second
)

// worthAdmitting is the room for which a partition without credit need not be paused.
var worthAdmitting = Credit{Records: 128, Bytes: 128 << 10}

type starvation struct {
	starved bool
	// owed is how many records a starved partition has had unsettled since owedSince.
	owed             int
	owedSince, swept time.Time
}

// AwaitRoom returns a channel that is closed once a little credit has come back. Starve ends the wait.
func (p *Partition) AwaitRoom() <-chan struct{} {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	if p.staging != nil {
		p.ledger.wantCommit()
	}
	return p.waitFor(func() bool { return p.account.HasRoom(worthAdmitting) }, p.staging != nil)
}

// Starve notes that the partition is paused for want of credit, until a review finds enough.
func (p *Partition) Starve() {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	p.starved, p.scanned = true, time.Time{}
	p.dropWaiter()
}

// Review ends starvation at the low mark. If stuck records keep the partition above that, the
// other keys get what credit is left. It returns the state afterwards.
func (p *Partition) Review(now time.Time) State {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	if p.starved && now.Sub(p.swept) > sweepEvery {
		p.swept = now
		p.tracker.Sweep()
	}
	p.reviewKeys(now, false)
	p.balance()
	if unsettled := p.tracker.Unsettled(); unsettled != p.owed {
		p.owed, p.owedSince = unsettled, now
	}
	stuck := now.Sub(p.owedSince) > stuckAfter
	if !p.starved || p.account.Relieved() || (stuck && p.account.Usable()) {
		p.starved, p.owed = false, 0
	}
	return p.state()
}
