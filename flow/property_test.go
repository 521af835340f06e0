package flow_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
	"github.com/eddy/eddy/internal/testkit/property"
)

func TestRandomGraphsLoseNothingAndKeepKeysInOrder(t *testing.T) {
	if f := flag.Lookup("rapid.checks"); f.Value.String() == f.DefValue {
		is(t, f.Value.Set("400"), nil)
		t.Cleanup(func() { is(t, f.Value.Set(f.DefValue), nil) })
	}
	property.Check(t, func(t *rapid.T) { rapid.SyncTest(t, tryRandomGraph) })
}

// A scenario plays a random script to a random graph.
type scenario struct {
	*world
	source     flowtest.Source[token]
	partitions [2]*flowtest.Partition[token]
	logs       [2][]token
	revoked    [2]bool
	graph      path
	endsEarly  bool // one of its branches does

	readMu sync.Mutex
	reads  [2][]token // every record that left the source, redeliveries too
}

func tryRandomGraph(t *rapid.T) {
	sc := &scenario{world: &world{
		salt: rapid.Int().Draw(t, "salt"), ordered: map[string]path{},
		events: map[event]bool{}, calls: map[string][]token{}, running: map[string]bool{},
	}}
	sc.source.BackPressure = rapid.Bool().Draw(t, "back-pressure")
	sc.partitions = [2]*flowtest.Partition[token]{sc.source.Partition("0"), sc.source.Partition("1")}
	handled := rapid.IntRange(0, 4).Draw(t, "handled") < 4
	stream := sc.build(t, handled)

	ctx, cancel := context.WithCancel(context.Background())
	grace := rapid.SampledFrom([]time.Duration{time.Minute, 2 * time.Millisecond}).Draw(t, "grace")
	result := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { result <- stream.Run(ctx, quiet, flow.Grace(grace)) })
	defer running.Wait()
	defer cancel()

	for range rapid.IntRange(1, 25).Draw(t, "actions") {
		sc.act(t)
		sc.checkSettled(t)
	}
	cancelled := rapid.Bool().Draw(t, "cancel")
	if cancelled {
		cancel()
	} else if sc.endsEarly {
		time.Sleep(time.Minute) // or the run's end may interrupt a call on that branch
	}
	sc.source.End()
	var err error
	select {
	case err = <-result:
	case <-time.After(time.Hour):
		t.Fatal("the run did not end")
	}
	time.Sleep(time.Second) // for the sink's late confirmations
	sc.checkSettled(t)
	sc.checkOrder(t)

	_, unhandled := errors.AsType[*flow.UnhandledError](err)
	if err != nil && (!unhandled || handled) && (!cancelled || !errors.Is(err, context.Canceled)) {
		t.Fatalf("Run returned %v", err)
	}
	for i, p := range sc.partitions {
		progress := p.Progress()
		if len(progress.Pending) > 0 || (err == nil && !sc.revoked[i] && int(progress.Commit) != len(sc.logs[i])) {
			t.Fatalf("Run returned %v, and of %d records partition %d has %+v", err, len(sc.logs[i]), i, progress)
		}
	}
}

func (sc *scenario) build(t *rapid.T, handled bool) flow.Stream[struct{}] {
	root := path{
		stream: flow.From(&sc.source).Map(sc.read), keyed: true, ordered: true,
		model: func(record token, _ func(event)) []token { return []token{record} },
	}
	trunk := sc.grow(t, root, 2)
	sc.graph = sc.sink(trunk)
	ends := []flow.End{sc.graph.stream}

	// What a branch that ends early does is not modelled, but it must not hold up the others.
	if sc.endsEarly = rapid.IntRange(0, 2).Draw(t, "side branch") == 2; sc.endsEarly {
		trunk.keyed, trunk.ordered = false, false
		side := sc.grow(t, trunk, 0).stream
		if rapid.Bool().Draw(t, "zip") {
			side = flow.Zip(side, root.stream, func(v, _ token) token { return v })
		}
		ends = append(ends, side.Take(rapid.IntRange(0, 4).Draw(t, "take")))
	}
	if !handled {
		return flow.Together(ends...)
	}
	return flow.Together(ends...).OnErrorResume(refusing(flow.ErrDecline)).OnErrorResume(sc.handler(), flow.Workers(2))
}

// read numbers the deliveries of each partition: a new one steps back.
func (sc *scenario) read(v token) token {
	sc.readMu.Lock()
	defer sc.readMu.Unlock()
	if reads := sc.reads[v.partition]; len(reads) > 0 {
		last := reads[len(reads)-1]
		if v.delivery = last.delivery; v.position <= last.position {
			v.delivery++
		}
	}
	sc.reads[v.partition] = append(sc.reads[v.partition], v)
	return v
}

func (sc *scenario) readsOf(partition int) []token {
	sc.readMu.Lock()
	defer sc.readMu.Unlock()
	return slices.Clone(sc.reads[partition])
}

func (sc *scenario) act(t *rapid.T) {
	i := rapid.IntRange(0, 1).Draw(t, "partition")
	switch p := sc.partitions[i]; rapid.SampledFrom([]string{"send", "wait", "send", "revoke", "wait", "reassign"}).Draw(t, "action") {
	case "send":
		for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", ""}), 1, 6).Draw(t, "keys") {
			v := token{partition: i, position: len(sc.logs[i]), key: key}
			sc.logs[i] = append(sc.logs[i], v)
			p.Send(key, v)
		}
	case "wait":
		time.Sleep(time.Duration(rapid.IntRange(1, 10).Draw(t, "ms")) * time.Millisecond)
	case "revoke":
		p.Revoke()
		sc.revoked[i] = true
	case "reassign":
		p.Reassign()
		sc.revoked[i] = false
	}
}

// checkSettled checks that each record ended once, and that what is settled owes nothing.
func (sc *scenario) checkSettled(t *rapid.T) {
	synctest.Wait()
	for i, p := range sc.partitions {
		progress := p.Progress()
		ended := slices.Sorted(slices.Values(slices.Concat(progress.Settled, progress.Abandoned)))
		if len(slices.Compact(slices.Clone(ended))) != len(ended) {
			t.Fatalf("a record ended twice: %+v", progress)
		}
		latest := map[int64]token{}
		for _, v := range sc.readsOf(i) {
			latest[int64(v.position)] = v
		}
		for _, position := range progress.Settled {
			sc.graph.model(latest[position], func(e event) {
				sc.mu.Lock()
				defer sc.mu.Unlock()
				if !sc.events[e] {
					t.Fatalf("record %d@%d is settled without %+v", i, position, e)
				}
			})
		}
	}
}

// checkOrder checks that in each delivery a stage saw a key's elements in order,
// with no gap: one that was interrupted is the last.
func (sc *scenario) checkOrder(t *rapid.T) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if len(sc.faults) > 0 {
		t.Fatal(sc.faults)
	}
	byKey := func(tokens []token) map[string][]token {
		groups := map[string][]token{}
		for _, v := range tokens {
			if group := fmt.Sprint(v.partition, v.key, v.delivery); v.key != "" {
				groups[group] = append(groups[group], v)
			}
		}
		return groups
	}
	for step, in := range sc.ordered {
		var due []token
		for _, record := range slices.Concat(sc.readsOf(0), sc.readsOf(1)) {
			due = append(due, in.model(record, func(event) {})...)
		}
		want := byKey(due)
		for group, got := range byKey(sc.calls[step]) {
			if got = slices.Compact(got); len(got) > len(want[group]) || !slices.Equal(got, want[group][:len(got)]) {
				t.Fatalf("%s saw %v, which is not how %v begins", step, got, want[group])
			}
		}
	}
}
