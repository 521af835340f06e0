package kafkasource

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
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

// start takes over the transactional id, if there is one.
func (c *committer) start(ctx context.Context) (err error) {
	if c.topics.exactlyOnce() {
		c.txn, err = open.Txn(ctx, c.topics.cluster, c.topics.transactionalID, c.life.log)
	}
	return err
}

// stage keeps a sink's output until its records enter a transaction.
func (c *committer) stage(scope flow.Scope, output link.Output) error {
	// A timer's failure has no record that could come back, so it costs no other output.
	output.Recovery = output.Recovery || !hasOrigin(scope)
	return c.stageAsIs(scope, &output)
}

func hasOrigin(scope flow.Scope) bool {
	for member := range scope.Members() {
		if _, isRecord := member.OriginAs[kafka.Record](); isRecord {
			return true
		}
	}
	return false
}

func (c *committer) stageAsIs(scope flow.Scope, output *link.Output) error {
	if err := c.txn.Check(output.Record); err != nil {
		return err
	}
	var room [1]ledger.Ref
	members := room[:0]
	for member := range scope.Members() {
		a, ok := member.Partition().Info().(*assignment)
		if !ok || !c.ledger.Holds(a.ledger) {
			return errors.New("an output of another source cannot join this source's transactions; give that source a sink of its own")
		}
		members = append(members, ledger.Ref{Partition: a.ledger, Offset: member.Position()})
	}
	return c.ledger.Stage(*output, members)
}

// commitTransaction writes the outputs of the settled records together with their offsets.
// Renewals go the same way, which keeps a member that was evicted from moving the commits back.
func (c *committer) commitTransaction(propose func() *ledger.Proposal) error {
	if len(c.catalog.current.Load().assignments) == 0 {
		return nil
	}
	// Before the proposal: if a partition moves on after it, this generation is refused.
	generation, err := c.offsets.Generation()
	if err != nil {
		return err
	}
	// The stores go by these assignments, so they must be the proposal's.
	members := c.catalog.current.Load()
	proposal := propose()
	if c.catalog.current.Load() != members && len(c.topics.stores) > 0 {
		return c.commitTransaction(propose)
	}
	announced := members.announceClocks(proposal)
	if len(proposal.Commits)+len(proposal.Outputs) == 0 {
		return nil
	}
	// A client can read on into a recreated topic, which is then read again from its start.
	topics := append(topicsOf(slices.Collect(maps.Keys(proposal.Commits))), c.topics.stores.clockTopics()...)
	partitions, err := c.catalog.count(c.life.open, slices.Compact(slices.Sorted(slices.Values(topics))))
	if err != nil {
		return err
	}
	movesClocks := members.mergeClocks(proposal, partitions)
	if !proposal.Current() {
		return c.commitTransaction(propose)
	}

	result := c.txn.Commit(c.life.open, driver.Transaction{
		Outputs: proposal.Outputs, Commits: proposal.Commits, Generation: generation, Wanted: proposal.Current,
	})
	if result.Err == nil {
		announced()
		if err := members.cacheChanges(c.topics.stores, proposal.Outputs); err != nil {
			c.life.fail(err)
			result.InDoubt = true // so that nothing is committed that has read the caches since
		}
	}
	if proposal.Conclude(result); result.Err == nil {
		c.counts.commits.Add(1)
		c.counts.transactions.Add(1)
		if movesClocks {
			select {
			case c.clocksMoved <- struct{}{}:
			default:
			}
		}
		return nil
	}
	c.counts.abortedTransactions.Add(1)
	if c.shortenNotes(result.Err); errors.Is(result.Err, driver.ErrFenced) {
		c.life.fail(&FencedError{TransactionalID: c.topics.transactionalID})
	}
	return result.Err
}
