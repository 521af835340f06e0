package kafkasource

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/crash"
)

// leaveAllowance is the part of Close's time that is kept for leaving the group.
const leaveAllowance = time.Second

// A member is a source within one run. It starts and ends these goroutines:
//
//   - the poller alone polls, pauses, resumes and closes the consumer, and runs the rebalances;
//   - the dispatcher, which is Read, alone runs the user's code;
//   - the committer alone commits, so commits never overtake each other;
//   - the watcher asks the cluster for what polling does not tell;
//   - the catch-up reader reads the log again for keys that were set aside;
//   - one keeps the lease, by which calls wait after a freeze;
//   - with state, the restorer reads changelogs, and one more looks for timers that are due.
//
// They meet at the ledger, and at the dispatcher's queue.
type member struct {
	life       *lifetime
	poller     *poller
	dispatcher *dispatcher
	committer  *committer
	watcher    *watcher
	monitor    *monitor
	catchUp    *catchUpReader
	restorer   *restorer
	lease      *lease

	launch   sync.Once
	launched bool
	left     chan error // the outcome of closing the consumer
}

// newMember takes ends that are nil without StopAtEnd.
func newMember(life *lifetime, t *topics, ends map[driver.TopicPartition]int64, consumer driver.Consumer, out *flow.Emitter[kafka.Record]) *member {
	books, current, arrivals, counts := ledger.New(t.credit, t.exactlyOnce()), newCurrentMembership(), newQueue(), new(counts)
	catalog := &catalog{life: life, admin: consumer.Admin(), current: current, finite: ends != nil, topics: history{}}
	locator := &locator{life: life, topics: t, catalog: catalog, consumer: consumer}
	var fill *backfill
	if ends != nil {
		fill = &backfill{life: life, ends: ends, exactlyOnce: t.exactlyOnce(), stores: t.stores, began: time.Now(), current: current, locator: locator, queue: arrivals}
	}
	pauses := &pauses{life: life, byApplication: t.pause}

	keys := &keys{byPartition: t.byPartition}
	retention := &retention{life: life, catalog: catalog, asked: map[string]time.Time{}}

	m := &member{life: life, left: make(chan error, 1)}
	m.monitor = &monitor{current: current, pauses: pauses, counts: counts, retention: retention}
	m.committer = newCommitter(life, t, books, consumer, catalog, counts)
	m.lease = &lease{life: life, term: t.leaseTerm, confirm: m.committer.confirm, publish: out.SetLease}
	m.dispatcher = &dispatcher{
		life: life, out: out, queue: arrivals, pauses: pauses, onRebalance: t.onRebalance, stores: t.stores, current: current,
	}
	cuts := &cutFinder{life: life, topics: t, catalog: catalog, dispatcher: m.dispatcher}
	m.catchUp = &catchUpReader{life: life, topics: t, current: current, ledger: books, dispatcher: m.dispatcher, cuts: cuts}
	m.restorer = &restorer{
		life: life, topics: t, current: current, admin: consumer.Admin(),
		assigned: make(chan struct{}, 1), running: map[driver.TopicPartition]*restore{},
	}
	m.watcher = &watcher{life: life, topics: t, catalog: catalog, current: current, backfill: fill, retention: retention, wantsEnds: m.monitor.asked.Load}
	m.poller = &poller{
		life: life, topics: t, consumer: consumer, current: current, catalog: catalog, pauses: pauses, counts: counts, failed: m.committer.notePollError,
		intake:   &intake{life: life, backfill: fill, queue: arrivals, reportCut: cuts.report},
		searches: &searches{life: life, locator: locator},
	}
	m.poller.rebalancer = &rebalancer{
		life: life, topics: t, keys: keys, out: out, ledger: books, current: current, catalog: catalog, queue: arrivals,
		backfill: fill, searches: m.poller.searches, reportCut: cuts.report, assigned: m.restorer.assigned,
		commitBy: m.committer.commitBy, awaitCommit: m.committer.awaitCommit,
		guards: &guards{life: life, lease: m.lease, setGuarded: out.SetGuarded, askForCommit: books.AskForCommit, pipelines: map[*store]*crash.Pipeline{}},
	}
	return m
}

func (m *member) read(ctx context.Context) (err error) {
	defer m.life.endReading()
	defer context.AfterFunc(ctx, m.life.endReading)()
	m.launch.Do(func() { err = m.begin(ctx) })
	if err != nil {
		return err
	}
	m.dispatcher.run()
	return nil
}

func (m *member) begin(ctx context.Context) error {
	// Not in Open: it fences the transactional id's last user, which a run that cannot start must not.
	if err := m.committer.start(ctx); err != nil {
		return err
	}
	m.launched = true
	m.poller.rebalancer.keys.learn(m.dispatcher.out, m.dispatcher.stores)
	if len(m.dispatcher.stores) > 0 {
		m.life.callers.Go(m.restorer.run)
		m.life.callers.Go(func() { m.dispatcher.fireTimers(m.committer.ledger, m.committer.clocksMoved) })
	}
	m.life.callers.Go(m.catchUp.run)
	m.life.callers.Go(m.committer.run)
	m.life.callers.Go(m.watcher.run)
	m.life.callers.Go(m.lease.keep)
	go func() {
		m.poller.run()
		for _, a := range m.poller.current.Load().assignments {
			a.guard.close()
		}
		m.leave()
	}()
	return nil
}

// leave closes the consumer, once nothing else is calling it.
func (m *member) leave() {
	m.life.callers.Wait()
	err := m.poller.consumer.Close()
	for _, a := range m.poller.current.Load().assignments {
		a.state.close()
	}
	m.left <- err
}

func (m *member) close(ctx context.Context) error {
	m.life.endReading()
	m.launch.Do(func() {})
	var errs []error
	if m.launched {
		deadline, _ := ctx.Deadline()
		for _, a := range m.poller.current.Load().assignments {
			a.guard.release(true)
		}
		if err := m.committer.commitBy(deadline.Add(-leaveAllowance), true); err != nil && !m.committer.ledger.HasUncommitted() {
			m.life.log.Warn("the last commit failed, so the next owner will take this stop for a crash", "error", err)
		} else if err != nil {
			errs = append(errs, fmt.Errorf("the last commit failed, so the records finished since the one before will be read again: %w", err))
		}
	} else {
		go m.leave()
	}
	m.life.endOpen()

	select {
	case err := <-m.left:
		// The commit is safe, and the group drops a silent member by itself.
		if err != nil {
			m.life.log.Warn("could not leave the group", "error", err)
		}
	case <-ctx.Done():
		errs = append(errs, errors.New("the broker did not answer in time, so the client is left to close in the background"))
	}
	m.dispatcher.announce()
	return errors.Join(errs...)
}
