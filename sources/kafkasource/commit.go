package kafkasource

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wait"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

// renewInterval is how often unchanged commits are repeated. Under KIP-848 a commit expires
// by its own age, so a quiet partition's could be gone the moment that the group stops.
const renewInterval = 10 * time.Second

// An idle ledger is looked at, and asked for a commit, only this often. Each goes through all partitions.
const idleReview, idleCommit = time.Second, 5 * time.Second

var errNoAnswer = errors.New("the broker did not answer in time")

// A committer writes what the ledger proposes, one commit or transaction at a time. Other
// goroutines call only commitBy, awaitCommit, confirm, stage, stageAsIs and notePollError.
type committer struct {
	life     *lifetime
	topics   *topics
	ledger   *ledger.Ledger
	offsets  driver.Offsets
	catalog  *catalog
	counts   *counts
	requests chan commitRequest
	// clocksMoved receives after a transaction that has changed a store's event time.
	clocksMoved chan struct{}
	// lockedOut is set once a broker has refused the login of the group's consumer.
	lockedOut atomic.Bool

	txn        driver.Txn // nil without ExactlyOnce
	notesLimit int
}

func newCommitter(life *lifetime, t *topics, books *ledger.Ledger, group driver.Offsets, c *catalog, n *counts) *committer {
	return &committer{
		life: life, topics: t, ledger: books, offsets: group, catalog: c, counts: n,
		requests: make(chan commitRequest), clocksMoved: make(chan struct{}, 1), notesLimit: offsets.DefaultLimit,
	}
}

// A commitRequest asks for one attempt to commit.
type commitRequest struct {
	outcome chan error
	// last ends the committer if the attempt succeeds, as closing would have to wait
	// for any transaction that began after it.
	last bool
	// renews repeats the last commits, so that the group is asked even if nothing has changed.
	renews bool
	// empty commits nothing. That it was taken shows that no commit is under way.
	empty bool
}

func (c *committer) run() {
	commit := c.commitOffsets
	if c.txn != nil {
		commit = c.commitTransaction
		defer c.txn.Close()
	}
	ticks, renewals := time.Tick(c.topics.commitInterval), wait.Tick(renewInterval)
	for {
		request, ok := c.next(ticks, renewals)
		if !ok {
			return
		}
		if request.empty {
			continue
		}
		propose := c.propose
		if request.renews {
			propose = c.ledger.Renew
		}
		err := commit(propose)
		if err != nil {
			c.counts.failedCommits.Add(1)
			c.ledger.Wake() // it may have held only clocks, of which the ledger does not know
		}
		if err != nil && !driver.IsRebalancing(err) && c.life.open.Err() == nil {
			c.life.report("committing", err)
		}
		if request.outcome != nil {
			request.outcome <- err
		}
		if request.last && err == nil {
			return
		}
	}
}

// next waits until a commit is due, and reports false once the member has closed.
func (c *committer) next(ticks, renewals <-chan time.Time) (request commitRequest, ok bool) {
	for due := false; !due; {
		// A request goes first. In an outage each commit outlasts a tick, and ticks could use up its time.
		select {
		case request = <-c.requests:
			due = true
		default:
			request, due = c.await(ticks, renewals)
		}
	}
	return request, c.life.open.Err() == nil
}

func (c *committer) await(ticks, renewals <-chan time.Time) (request commitRequest, due bool) {
	woken := c.ledger.Idle()
	if woken != nil && c.topics.commitInterval < idleCommit {
		ticks = time.After(wait.UntilBeat(idleCommit))
	}
	select {
	case <-woken:
		return request, false
	case <-c.ledger.CommitDue():
		return request, c.ledger.WantsCommit()
	case request = <-c.requests:
	case <-ticks:
	case <-renewals:
		request.renews = true
	case <-c.life.open.Done():
	}
	return request, true
}

func (c *committer) propose() *ledger.Proposal {
	proposal := c.ledger.Propose(c.notesLimit)
	if len(proposal.Overflowed) > 0 {
		c.counts.overflows.Add(1)
		c.life.warn("more is finished than a commit's notes can tell, so a restart would repeat it, and ExactlyOnce holds it back; mend what the oldest records wait for",
			"partitions", proposal.Overflowed)
	}
	return proposal
}

// commitBy commits what is settled now, trying until the deadline. Only the last
// commit can wait out a rebalance, as the others keep the poller from taking part in it.
func (c *committer) commitBy(deadline time.Time, last bool) error {
	ctx, cancel := context.WithDeadline(c.life.open, deadline)
	defer cancel()
	hopeless := func(err error) bool {
		// librdkafka tells a commit only that the coordinator is out of reach, and the poller why.
		if c.lockedOut.Load() && !driver.IsRebalancing(err) {
			return true
		}
		return driver.Classify(err) == driver.Fatal || !last && driver.HasCode(err, driver.IllegalGeneration, driver.UnknownMemberID)
	}
	outcome := errNoAnswer
	_ = retry.Do(ctx, retry.Fixed(retryPause).Forever().Unless(hopeless), func(ctx context.Context) error { // its error would match ctx's
		request := commitRequest{outcome: make(chan error, 1), last: last}
		select {
		case c.requests <- request:
		case <-ctx.Done():
			return outcome
		}
		select {
		case outcome = <-request.outcome:
		case <-ctx.Done():
		}
		return outcome
	})
	return outcome
}

func (c *committer) awaitCommit(deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(c.life.open, deadline)
	defer cancel()
	select {
	case c.requests <- commitRequest{empty: true}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *committer) notePollError(err error) {
	if driver.HasCode(err, driver.SASLAuthenticationFailed) {
		c.lockedOut.Store(true)
	}
}

// confirm returns nil if the group takes this member for the owner of its partitions.
func (c *committer) confirm() error {
	request := commitRequest{outcome: make(chan error, 1), renews: true}
	select {
	case c.requests <- request:
	case <-c.life.open.Done():
		return errNoAnswer
	}
	select {
	case err := <-request.outcome:
		return err
	case <-c.life.open.Done():
		return errNoAnswer
	}
}

func (c *committer) commitOffsets(propose func() *ledger.Proposal) error {
	proposal := propose()
	if len(proposal.Commits) == 0 {
		return nil
	}
	err := c.offsets.Commit(c.life.open, proposal.Commits)
	if proposal.Conclude(driver.Result{Err: err}); err == nil {
		c.counts.commits.Add(1)
	} else if c.shortenNotes(err) {
		return c.commitOffsets(c.propose)
	}
	return err
}

// shortenNotes reports whether err is the broker's refusal of long notes, and
// shorter ones are worth a try.
func (c *committer) shortenNotes(err error) bool {
	if !driver.HasCode(err, driver.OffsetMetadataTooLarge) {
		return false
	}
	if c.notesLimit == 0 {
		c.life.fail(errors.New("the broker refuses even the shortest commit metadata; raise its offset.metadata.max.bytes"))
		return false
	}
	c.notesLimit /= 2
	c.life.log.Warn("the broker limits commit metadata; keeping the notes shorter", "bytes", c.notesLimit)
	return true
}
