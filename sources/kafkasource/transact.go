package kafkasource

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/staging"
	"github.com/eddy/eddy/internal/txn"
)

// A FencedError is returned by Run when another producer has started with the id
// given to [ExactlyOnce]. Nothing is lost or repeated.
type FencedError struct {
	TransactionalID string
	_               struct{}
}

// Error names the id and the fix.
func (e *FencedError) Error() string {
	return fmt.Sprintf("another producer has taken over transactional id %q; give each running copy an id of its own", e.TransactionalID)
}

var errPinned = errors.New("an operator pinned the commit, which would have its records read and their outputs written again; remove that operator or ExactlyOnce")

// stage keeps a sink's output until its records enter a transaction.
func (m *member) stage(scope flow.Scope, output link.Output) error {
	if err := m.transactions.Check(output.Record); err != nil {
		return err
	}
	var room [1]staging.Ref
	members := room[:0]
	for member := range scope.Members() {
		l, ok := member.Partition().Info().(*lane)
		if !ok || l.shelf == nil {
			return errors.New("an output of another source cannot join this source's transactions; give that source a sink of its own")
		}
		members = append(members, staging.Ref{Shelf: l.shelf, Offset: member.Position()})
	}
	b := m.board
	b.mu.Lock()
	defer b.mu.Unlock()
	b.staged++
	return staging.Stage(output, b.staged, members)
}

// commitTransaction writes the outputs of the settled records together with their
// offsets. The outputs stay staged until it has committed, so an abort costs only
// another try. A lane is read again only if its staged work cannot be used.
func (m *member) commitTransaction() error {
	// Before the plan: if a lane moves on after it, this generation is refused.
	generation, err := m.consumer.GetConsumerGroupMetadata()
	if err != nil {
		return err
	}
	release, proposals := m.plan()
	// Cutting the notes would have committed outputs written again.
	changed, list := m.encode(proposals, math.MaxInt)
	if len(changed) == 0 {
		return nil
	}
	result := m.transactions.Commit(m.open, txn.Transaction{
		Outputs: release.Outputs, Offsets: list, Generation: generation,
		Wanted: func() bool { return m.allOpen(changed) },
	})
	if result.Err == nil {
		m.accept(changed)
		m.counts.transactions.Add(1)
	} else {
		m.counts.abortedTransactions.Add(1)
		m.shortenNotes(result.Err)
	}
	m.conclude(release, result)

	if errors.Is(result.Err, txn.ErrFenced) {
		m.fail(&FencedError{TransactionalID: m.transactionalID})
	}
	return result.Err
}

func (m *member) plan() (staging.Release, []proposal) {
	b := m.board
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready = 0
	lanes := slices.DeleteFunc(b.openLanes(), func(l *lane) bool { return l.stale })
	shelves := make([]*staging.Shelf, len(lanes))
	for i, l := range lanes {
		shelves[i] = l.shelf
	}
	release := staging.Plan(shelves, m.notesLimit)
	var proposals []proposal
	for i, l := range lanes {
		if l.stale = l.shelf.Spoiled(); !l.stale {
			proposals = append(proposals, proposal{lane: l, notes: release.Notes[i], epoch: l.epoch})
		}
	}
	return release, proposals
}

func (m *member) allOpen(proposals []proposal) bool {
	m.board.mu.Lock()
	defer m.board.mu.Unlock()
	return !slices.ContainsFunc(proposals, func(p proposal) bool { return p.lane.closed })
}

func (m *member) conclude(release staging.Release, result txn.Result) {
	b := m.board
	b.mu.Lock()
	defer b.mu.Unlock()
	if result.Err == nil {
		release.Committed()
	}
	for _, refusal := range result.Refused {
		refusal.Output.Refuse(refusal.Err, refusal.TooLarge)
	}
	for _, l := range b.lanes {
		l.stale = l.stale || result.InDoubt || l.shelf.Spoiled()
		b.charge(l)
	}
}
