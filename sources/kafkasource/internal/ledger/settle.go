package ledger

// An Outcome tells how the work on a record ended.
type Outcome uint8

const (
	// Abandoned work was left undone. Nothing is committed past it.
	Abandoned Outcome = iota
	// Succeeded work was all done, or filtered out.
	Succeeded
	// Failed work was taken by a failure handler.
	Failed
)

// Dispatched notes that a record enters the pipeline. Settle must follow.
func (p *Partition) Dispatched() { p.begun.Add(1) }

// Settle notes that the work on a record has ended.
func (p *Partition) Settle(offset int64, outcome Outcome) {
	p.ledger.post(event{partition: p, offset: offset, outcome: outcome})
}

func (p *Partition) settle(offset int64, outcome Outcome) {
	l := p.ledger
	if outcome != Abandoned && len(p.waits) > 0 {
		p.endWait(offset)
	}
	if outcome != Abandoned && p.loss != nil && p.loss.Offset == offset {
		p.endLoss()
	}
	if outcome != Abandoned && offset == CutOff {
		p.cut = nil
	}
	if outcome != Abandoned {
		p.finished++
	}
	switch p.ended++; {
	case outcome == Abandoned:
	case p.staging == nil:
		p.tracker.Settle(offset)
	default:
		p.staging.Settle(offset, outcome == Failed)
		if l.ready++; l.ready == l.transactionSize {
			l.wantCommit()
		}
	}
}

// Rekey notes that an unsettled record is kept in order under one more key.
func (p *Partition) Rekey(offset int64, key uint64) {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	p.tracker.Alias(offset, key)
}

// Pin keeps the commit at or before an unsettled record, until unpin hears of work that was not abandoned.
func (p *Partition) Pin(offset int64) (unpin func(Outcome)) {
	p.ledger.lock()
	defer p.ledger.mu.Unlock()
	p.begun.Add(1)
	p.tracker.Pin(offset)
	p.everPinned = true
	return func(outcome Outcome) {
		p.ledger.lock()
		defer p.ledger.mu.Unlock()
		if p.ended++; outcome != Abandoned {
			p.finished++
			p.tracker.Unpin(offset)
		}
		p.balance()
	}
}

// A waiter is someone who waits for settlements to bring a partition into some state.
type waiter struct {
	reached func() bool
	// forCommit is true if a settlement alone does not get it there.
	forCommit bool
	done      chan struct{}
}

// waitFor replaces the partition's waiter. The ledger is locked.
func (p *Partition) waitFor(reached func() bool, forCommit bool) <-chan struct{} {
	p.dropWaiter()
	done := make(chan struct{})
	if p.waiter = (&waiter{reached, forCommit, done}); !forCommit {
		p.ledger.inbox.await(1)
	}
	p.ledger.enter()
	p.balance()
	return done
}

func (p *Partition) dropWaiter() {
	if p.waiter != nil && !p.waiter.forCommit {
		p.ledger.inbox.await(-1)
	}
	p.waiter = nil
}

// balance brings the partition's account up to date, and tells its waiter.
func (p *Partition) balance() {
	if p.closed {
		return
	}
	records, bytes := p.tracker.Load()
	if p.staging != nil {
		bytes += p.staging.Bytes()
	}
	p.account.Use(Credit{Records: records, Bytes: bytes})
	if p.waiter != nil && p.waiter.reached() {
		close(p.waiter.done)
		p.dropWaiter()
	}
}
