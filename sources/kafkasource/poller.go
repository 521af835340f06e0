package kafkasource

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wait"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

const (
	// burst is how many records are polled before the dispatcher is woken. Waking
	// it for each would cost as much as the poll.
	burst = 256
	// backlog is more records than a pipeline holds while it keeps up with the poller.
	backlog = 16 * burst
	// The poller looks at pauses and credit at least this often.
	idlePoll, busyPoll = 100 * time.Millisecond, 10 * time.Millisecond
	// Once it has had nothing to do for this long, it polls only this often, and looks at every other poll.
	dormantPoll = 500 * time.Millisecond
	yieldEvery  = 200 * time.Microsecond
)

// A poller drives the consumer. It and its three parts belong to one goroutine.
type poller struct {
	life     *lifetime
	topics   *topics
	consumer driver.Consumer
	current  *currentMembership
	catalog  *catalog
	pauses   *pauses
	counts   *counts
	// failed hears of each error that is reported.
	failed func(error)

	intake     *intake
	rebalancer *rebalancer
	searches   *searches

	subscribed *subscription
	// instanceFreeBy is when an earlier member with this group.instance.id must have expired.
	instanceFreeBy    time.Time
	reviewed, yielded time.Time
	// stirred is when it last had a batch, a paused partition or an unsettled record.
	stirred time.Time
	// eager is true while something may soon need its attention.
	eager   bool
	reasons []string // reused
}

func (p *poller) run() {
	for p.life.open.Err() == nil {
		p.resubscribe()
		batches, err := p.consumer.Poll(p.patience(), burst)
		now := time.Now()
		p.counts.polled.Store(now.UnixNano())
		if err != nil && !p.awaitsInstanceID(err, now) {
			p.failed(err)
			p.life.report("polling", err)
		}
		// No partition may be resumed before the last of these, or its later batches would leave a gap.
		urgent := false
		for i := range batches {
			urgent = !p.take(&batches[i], now) || urgent
		}
		if len(batches) > 0 {
			p.stirred = now
		}
		if urgent || p.reviewIsDue(now) {
			p.review()
		}
		if len(batches) > 0 {
			p.yield()
		}
	}
}

// yield lets the pipeline have the core once it has enough to last through the next fetch. A client
// that has records never blocks, so where cores are few the poller would fill the credit with
// records that only wait for one, and then pause. Behind a backlog it also yields at intervals, since
// workers whose calls have returned wait for the core too. Without one, the pipeline waits for the poller.
func (p *poller) yield() {
	credit := p.topics.credit
	enough := p.intake.queue.pages() >= min(pagesAhead, credit.Bytes/2/pageSize, credit.Records/2/burst)
	backedUp := p.intake.owed > min(backlog, credit.Records/2)
	if enough || backedUp && time.Since(p.yielded) > yieldEvery {
		runtime.Gosched()
		p.yielded = time.Now()
	}
}

// patience is how long the next poll may wait. A record ends it at once.
func (p *poller) patience() time.Duration {
	switch {
	case p.eager:
		return busyPoll
	case p.dormant(time.Now()):
		return wait.UntilBeat(dormantPoll) + time.Millisecond // a client may round down
	}
	return idlePoll
}

func (p *poller) dormant(now time.Time) bool {
	return !p.eager && now.Sub(p.stirred) >= dormantPoll && len(p.current.Load().assignments) > 0
}

// reviewIsDue has a dormant poller go through its partitions only when the rest of an idle source does.
func (p *poller) reviewIsDue(now time.Time) bool {
	if p.dormant(now) && p.life.reading.Err() == nil {
		return wait.UntilBeat(idleReview) > dormantPoll || now.Sub(p.reviewed) >= idleReview
	}
	return now.Sub(p.reviewed) >= busyPoll
}

func (p *poller) resubscribe() {
	wanted := p.topics.subscribed.Load()
	if wanted == p.subscribed || len(*wanted) == 0 {
		return
	}
	if p.subscribed == nil {
		p.life.log.Info("joining the group; if a member has crashed, that takes until its session ends")
	}
	p.subscribed = wanted
	err := p.consumer.Subscribe(wanted.topics(), driver.Rebalances{
		Assigned: func(ids []driver.TopicPartition) {
			p.counts.rebalances.Add(1)
			p.rebalancer.assign(ids)
			p.review()
		},
		Revoked: p.rebalancer.revoke,
	})
	if err != nil {
		p.life.fail(fmt.Errorf("subscribing: %w", err))
	}
}

// take reports false if the batch has stopped its partition. Whatever it drops is fetched again on resuming.
func (p *poller) take(batch *driver.Batch, now time.Time) (flowing bool) {
	a := p.current.Load().assignments[batch.TopicPartition]
	if a == nil || !a.fetching {
		return true
	}
	if p.life.reading.Err() != nil {
		p.pause(a)
		return false
	}
	expected := a.ledger.Next().Offset
	if expected != driver.Unknown && batch.Start > expected && batch.First() > expected {
		p.life.log.Warn("records were deleted before they were read; raise the topic's retention, or keep up with it",
			"partition", a.id, "from", expected, "to", min(batch.Start, batch.First())-1)
	}
	if batch.First() < expected {
		a.steppedBack = new(batch.First())
		p.pause(a)
		return false
	}
	a.guard.read(batch)
	switch p.intake.admit(a, batch, now) {
	case admitted:
		return true
	case starved:
		p.counts.pauses.Add(1)
	case elsewhere:
	}
	p.pause(a)
	return false
}

func (p *poller) pause(assignments ...*assignment) {
	if at := setFetching(assignments, false); len(at) > 0 {
		p.consumer.Pause(at)
	}
}

func (p *poller) resume(assignments ...*assignment) {
	if from := setFetching(assignments, true); len(from) > 0 {
		p.consumer.Resume(from)
	}
}

// setFetching returns the next positions of those that it changes.
func setFetching(assignments []*assignment, fetching bool) (changed map[driver.TopicPartition]driver.Position) {
	for _, a := range assignments {
		if a.fetching == fetching {
			continue
		}
		if changed == nil {
			changed = map[driver.TopicPartition]driver.Position{}
		}
		a.fetching, a.atEnd, changed[a.id] = fetching, false, a.ledger.Next()
	}
	return changed
}

// review brings the client and the pipeline in line with the state of each partition.
func (p *poller) review() {
	now := time.Now()
	p.reviewed = now
	p.rebalancer.open(p.searches.collect())
	// After opening: an assignment that knows a topic's new id is then not resumed under the old.
	changed := p.catalog.takeChanged()
	p.eager = p.life.reading.Err() != nil || p.searches.pending()

	var pause, resume, stale, back, cut, doubted []*assignment
	for _, a := range p.current.Load().assignments {
		state := a.ledger.Review(now)
		a.resting.Store(p.consumer.Resting(a.id))
		a.readToEnd.Store(p.intake.backfill.reachedEnd(a, state))
		p.reasons = p.pauses.appendReasons(p.reasons[:0], a, state)
		switch paused := len(p.reasons) > 0; {
		case state.Stale:
			stale = append(stale, a)
		case a.steppedBack != nil:
			back, p.eager = append(back, a), true
		case state.CutAt != driver.Unknown:
			cut = append(cut, a)
		case state.Doubt != ledger.NoDoubt:
			doubted = append(doubted, a)
		case slices.Contains(changed, a.id.Topic):
			pause, p.eager = append(pause, a), true
		case paused && a.fetching:
			pause = append(pause, a)
		case !paused && !a.fetching:
			resume = append(resume, a)
		}
		if len(p.reasons) > 0 || state.Unsettled > 0 {
			p.stirred = now
		}
		a.guard.review()
		a.owed.Store(int64(state.Owed))
		a.tellStarved()
		a.pipeline.SetCaughtUp(a.atEnd && len(p.reasons) == 0 && state.Unsettled == 0 && !state.Pending)
		p.eager = p.eager || state.Starved || state.Stale
		warnOfStall(p.life.log, a, state, now)
	}
	p.pause(slices.Concat(pause, stale, cut, doubted)...)
	p.rebalancer.followClient(back)
	for _, a := range cut {
		p.rebalancer.cutBack(a, a.ledger.State().CutAt, a.ledger.CutAt)
	}
	for _, a := range doubted {
		p.rebalancer.resolveDoubt(a)
	}
	p.rebalancer.rewind(stale)
	for _, topic := range changed {
		p.consumer.Forget(topic)
	}
	p.resume(resume...)
}
