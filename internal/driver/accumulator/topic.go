package accumulator

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wait"
)

const (
	lookUpTimeout = 10 * time.Second
	// lookUpPause spares the cluster a look-up for each failed write.
	lookUpPause = 100 * time.Millisecond
	// lookUpAgain follows a look-up that left records without a partition.
	lookUpAgain = 500 * time.Millisecond
	// givenCountLasts is how long the counts in [driver.ProducerConfig] are taken for the present ones.
	givenCountLasts = 2 * time.Second
)

type topic struct {
	name string
	// found is the number of partitions at the last look-up, and count the one in use. While
	// count is zero nothing is sent, and new writes wait in unrouted.
	found, count int
	unrouted     []*Write
	partitions   map[int32]*partition
	// Records without a key go to sticky for a while, so that they make large batches.
	sticky      *partition
	stickyUntil time.Time
}

func (a *Accumulator) topic(name string, now time.Time) *topic {
	t := a.topics[name]
	if t == nil {
		t = &topic{name: name, partitions: map[int32]*partition{}}
		a.topics[name] = t
		if now.Sub(a.opened) < min(a.refreshEvery, givenCountLasts) {
			t.found, t.count = a.config.Partitions[name], a.config.Partitions[name]
			signal(a.refreshes)
		}
	}
	return t
}

func (a *Accumulator) partition(t *topic, index int32) *partition {
	p := t.partitions[index]
	if p == nil {
		p = &partition{Topic: t.name, Partition: index, topic: t}
		t.partitions[index], a.partitions = p, append(a.partitions, p)
	}
	return p
}

// choose returns the partition for a write, or nil while the topic has none to offer.
func (a *Accumulator) choose(t *topic, asked int32, key []byte, now time.Time) *partition {
	if t.count == 0 {
		return nil
	}
	if asked >= 0 {
		return a.partition(t, asked)
	}
	if index, keyed := a.PartitionOf(key, t.count); keyed {
		return a.partition(t, index)
	}
	return a.anyPartition(t, now)
}

// anyPartition takes the partitions in turn, and passes over those that are behind, as one
// without a leader is.
func (a *Accumulator) anyPartition(t *topic, now time.Time) *partition {
	if now.Before(t.stickyUntil) {
		return t.sticky
	}
	next := rand.N(t.count)
	if t.sticky != nil {
		next = int(t.sticky.Partition) + 1
	}
	t.sticky, t.stickyUntil = nil, now.Add(a.stickyFor)
	for i := range t.count {
		p := a.partition(t, int32((next+i)%t.count))
		if t.sticky == nil || p.sent+len(p.queue) < t.sticky.sent+len(t.sticky.queue) {
			t.sticky = p
		}
	}
	return t.sticky
}

// reroute partitions all of a topic's writes afresh, once it has been found and none is sent.
func (a *Accumulator) reroute(t *topic, now time.Time) {
	if t.count > 0 || t.found == 0 {
		return
	}
	for _, p := range t.partitions {
		if p.sent > 0 {
			return
		}
	}
	all := t.unrouted
	for _, p := range t.partitions {
		all = append(all, p.queue...)
		p.setQueue(nil)
	}
	slices.SortFunc(all, byTurn)
	t.count, t.unrouted, t.stickyUntil = t.found, nil, time.Time{}
	for _, w := range all {
		w.suspect = false
		a.enqueue(a.choose(t, w.asked, w.Key, now), w, now)
	}
}

// WatchTopics looks up how many partitions the topics have, until ctx ends. A driver runs it
// beside its client.
func (a *Accumulator) WatchTopics(ctx context.Context, admin driver.Admin) {
	for {
		next := a.refreshEvery
		if !a.lookUp(ctx, admin) {
			next = lookUpAgain
		}
		select {
		case <-a.refreshes:
		case <-time.After(next):
		case <-ctx.Done():
			return
		}
	}
}

// lookUp reports whether every write now has a partition.
func (a *Accumulator) lookUp(ctx context.Context, admin driver.Admin) (routed bool) {
	a.mu.Lock()
	names, asked := slices.Collect(maps.Keys(a.topics)), a.turns
	a.mu.Unlock()
	if len(names) == 0 {
		return true
	}
	limited, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	found, err := admin.Topics(limited, names)
	if ctx.Err() != nil {
		return false
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = driver.ErrNoAnswer
	}

	routed = true
	for _, name := range names {
		t, exists := found[name]
		if err != nil {
			t.Err = err
		} else if !exists || t.Err == nil && t.Partitions == 0 {
			t.Err = errMissingTopic
		}
		if t.Err == nil {
			a.setCount(name, t.Partitions)
		} else if a.notFound(name, asked, driver.WriteError(name, t.Err)) {
			routed = false
		}
	}
	wait.For(ctx, lookUpPause)
	return routed
}

var errMissingTopic = &driver.Error{Code: driver.UnknownTopicOrPartition, Err: errors.New("the topic does not exist; create it")}

func (a *Accumulator) setCount(name string, count int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.topics[name]
	if t.found = count; count < t.count {
		t.count = 0 // it was made anew, and some writes wait for partitions that are gone
	} else if t.count > 0 {
		t.count = count
	}
	a.reroute(t, time.Now())
}

// notFound reports whether writes go on waiting for the topic. Those that have a partition
// learn from the client what is wrong. Those whose turn came after asked may find it created since.
func (a *Accumulator) notFound(name string, asked uint64, err error) (waiting bool) {
	var failed []*Write
	a.mu.Lock()
	t := a.topics[name]
	waiting = t.found == 0 && len(t.unrouted) > 0
	impatient := a.config.Impatient && driver.Classify(err) != driver.Fatal
	if waiting && impatient {
		n, _ := slices.BinarySearchFunc(t.unrouted, &Write{turn: asked + 1}, byTurn)
		failed, t.unrouted, waiting = t.unrouted[:n:n], t.unrouted[n:], n < len(t.unrouted)
	}
	for _, w := range failed {
		w.Err = err
	}
	a.finish(failed)
	if waiting && !impatient {
		a.Trouble(err)
	}
	return waiting
}
