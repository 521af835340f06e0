// Package ledger knows which of a source's records are unsettled, what may be committed, and
// how much credit is left. It does no I/O, and calls neither the client nor the user's code.
//
// All methods are safe for concurrent use. One lock guards a ledger and its partitions.
package ledger

import (
	"sync"

	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/credit"
)

// Credit is a number of records and their size.
type Credit = credit.Amount

// A Ledger is that of one source in one run.
type Ledger struct {
	total       Credit
	exactlyOnce bool
	// transactionSize is how many settled records make a transaction due.
	transactionSize int
	commitDue       chan struct{}
	inbox           inbox

	mu         sync.Mutex
	pool       *credit.Pool
	partitions map[*Partition]struct{}
	// frozen is what stuck keys that are set aside hold.
	frozen Credit
	// blocked counts the waits of all partitions for each key of a KeyBy.
	blocked map[uint64]int
	// notesLimit is that of the last proposal.
	notesLimit int
	// ready counts the records that have settled since the last transaction began.
	ready int
	// wanted is true if the ledger itself has asked for a commit since the last proposal.
	wanted bool
	// staged counts the outputs.
	staged uint64
	idle   chan struct{} // see [Ledger.Idle]
}

// New returns a ledger without partitions. If it is exactly-once, a record keeps its credit, and
// holds the commit, until a transaction has committed it.
func New(total Credit, exactlyOnce bool) *Ledger {
	return &Ledger{
		total: total, notesLimit: offsets.DefaultLimit, blocked: map[uint64]int{},
		exactlyOnce: exactlyOnce, transactionSize: max(1, total.Records/8), commitDue: make(chan struct{}, 1),
		inbox: inbox{batchSize: min(128, total.Records/16)},
		pool:  credit.NewPool(total), partitions: map[*Partition]struct{}{},
	}
}

// CommitDue receives when records wait for a commit, so that the next should not wait for its time.
func (l *Ledger) CommitDue() <-chan struct{} { return l.commitDue }

// WantsCommit reports whether the reason for the last [Ledger.CommitDue] stands. The commit that was
// under way may have met it.
func (l *Ledger) WantsCommit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted := l.wanted
	for p := range l.partitions {
		wanted = wanted || p.guard != nil && p.guard.Propose().Due
	}
	return wanted
}

func (l *Ledger) wantCommit() {
	l.wanted = true
	l.AskForCommit()
}

// AskForCommit is for a guard whose proposal is due. It takes no lock.
func (l *Ledger) AskForCommit() {
	select {
	case l.commitDue <- struct{}{}:
	default:
	}
}

// lock takes mu and enters the events so far, so that whoever holds it sees them all.
func (l *Ledger) lock() {
	l.mu.Lock()
	l.enter()
}
