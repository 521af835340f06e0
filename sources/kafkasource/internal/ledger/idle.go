package ledger

// Idle returns nil unless the last proposal was empty, nothing was in the pipeline then, and nothing
// has happened since. The channel is closed when something does.
//
// It only lets callers look less often: a change of which the ledger does not hear, such as a mark, leaves it open.
func (l *Ledger) Idle() (ended <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.idle
}

// Wake ends [Ledger.Idle], for work that is kept elsewhere.
func (l *Ledger) Wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wake()
}

// Wake is [Ledger.Wake].
func (p *Partition) Wake() { p.ledger.Wake() }

func (l *Ledger) wake() {
	if l.idle != nil {
		close(l.idle)
		l.idle = nil
	}
}

func (l *Ledger) reviewIdle(r *Proposal) {
	busy := len(r.Commits) > 0 || !r.release.IsEmpty()
	for p := range l.partitions {
		_, proposed := r.seen[p]
		busy = busy || !proposed || p.ended != p.begun.Load() || p.tracker.Unsettled() > 0 || len(p.aside) > 0
	}
	if busy {
		l.wake()
	} else if l.idle == nil {
		l.idle = make(chan struct{})
	}
}
