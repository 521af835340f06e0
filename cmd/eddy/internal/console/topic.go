package console

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/eddy/eddy/cmd/eddy/internal/triage"
	"github.com/eddy/eddy/internal/browse"
	"github.com/eddy/eddy/internal/replaylog"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
)

// mostGroups bounds the groups taken from a topic's letters.
const mostGroups = 20

// A census is one count of a whole topic. It is not changed once it is shared.
type census struct {
	Pending, Replayed, Discarded int
	Causes                       []deadletter.Cause // of the pending letters
	Chart                        chart
	// Time is when the counts were last known to be true, and zero if never.
	Time time.Time

	groups []string
	extent map[string]browse.Topic
}

// A reading is the latest census, and how far to trust it.
type reading struct {
	census
	Topic    string
	Counting bool
	Err      error
}

// A topic counts its letters in the background, so that no page waits for a long one.
type topic struct {
	name    string
	cluster kafka.Cluster
	opened  *deadletter.Queue
	work    *background

	mu       sync.Mutex
	latest   census
	err      error
	counting chan struct{} // nil between counts; closed when one ends
	restEnds time.Time
	changes  int // made through the console
}

// read starts a count if one is due, and waits for it until ctx ends.
func (t *topic) read(ctx context.Context) reading {
	t.mu.Lock()
	if t.counting == nil && !time.Now().Before(t.restEnds) {
		t.counting = make(chan struct{})
		t.work.wg.Go(t.refresh)
	}
	counting := t.counting
	t.mu.Unlock()
	if counting != nil {
		select {
		case <-counting:
		case <-ctx.Done():
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return reading{t.latest, t.name, t.counting != nil, t.err}
}

// changed makes the next reading, or the one under way, count again.
func (t *topic) changed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes++
	t.restEnds = time.Time{}
}

func (t *topic) refresh() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for counted := -1; counted != t.changes; {
		counted = t.changes
		last, start := t.latest, time.Now()
		t.mu.Unlock()
		next, err := t.count(t.work.ctx, last)
		t.mu.Lock()
		if t.err = err; err == nil {
			t.latest = next
		}
		// Rest after a long count, or a large topic that keeps growing is read without end.
		if took := time.Since(start); took > pageWait {
			t.restEnds = time.Now().Add(2 * took)
		}
	}
	close(t.counting)
	t.counting = nil
}

func (t *topic) count(ctx context.Context, last census) (c census, err error) {
	c.Time = time.Now()
	if c.extent, err = browse.Describe(ctx, t.cluster, t.name, replaylog.Topic(t.name)); err != nil {
		return c, err
	}
	if reflect.DeepEqual(c.extent, last.extent) {
		last.Time = c.Time
		return last, nil
	}
	queue, err := t.opened.Reopen(ctx)
	if err != nil {
		return c, err
	}
	var summary deadletter.Summary
	var times timeline
	for l, err := range queue.Letters(ctx, deadletter.Filter{States: triage.AllStates}) {
		if err != nil {
			return c, err
		}
		switch l.State {
		case deadletter.Pending:
			c.Pending++
			summary.Add(l)
		case deadletter.Replayed:
			c.Replayed++
		case deadletter.Discarded:
			c.Discarded++
		}
		times.add(l.Record.Timestamp, l.State == deadletter.Pending)
		if g := l.Origin.Group; g != "" && len(c.groups) < mostGroups && !slices.Contains(c.groups, g) {
			c.groups = append(c.groups, g)
		}
	}
	c.Causes, c.Chart = summary.Causes(), times.chart()
	return c, nil
}

// readAll reads every topic, waiting no longer than wait.
func (c *Console) readAll(ctx context.Context, wait time.Duration) []reading {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	readings := make([]reading, len(c.topics))
	inParallel(c.topics, func(i int, t *topic) { readings[i] = t.read(ctx) })
	return readings
}
