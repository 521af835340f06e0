package program

import (
	"context"
	"iter"
	"sync"

	"github.com/destel/rill"
	"github.com/reugn/go-streams"
	"github.com/reugn/go-streams/extension"
	gsflow "github.com/reugn/go-streams/flow"
	"github.com/samber/ro"

	"github.com/eddy/eddy/bench/internal/work"
	"github.com/eddy/eddy/flow"
)

// channelSize is for every channel that a peer lets its user make.
const channelSize = 1024

func count(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

func countInto[T any](n int, wrap func(int) T) chan T {
	ch := make(chan T, channelSize)
	go func() {
		defer close(ch)
		for i := range n {
			ch <- wrap(i)
		}
	}()
	return ch
}

func identity(n int) int { return n }

func eddyChain(job work.Job, d *work.Digest) error {
	return flow.FromSeq(count(job.Records)).Map(work.Triple).Filter(work.Even).Map(work.Increment).
		Map(d.Add).Run(context.Background())
}

func eddyStage(job work.Job, d *work.Digest) error {
	s, opts := flow.FromSeq(count(job.Records)), []flow.Option{flow.Workers(job.Workers)}
	switch job.Order {
	case work.ByKey:
		s = s.KeyBy(work.IntKey)
	case work.InOrder:
		opts = append(opts, flow.InOrder())
	case work.Unordered:
	}
	return s.Process(func(_ context.Context, n int) (int, error) { return n, nil }, opts...).
		Map(d.Add).Run(context.Background())
}

// throughGoStreams reads the last flow's channel itself, which saves a sink's hop.
func throughGoStreams(job work.Job, d *work.Digest, first streams.Flow, rest ...streams.Flow) error {
	last := extension.NewChanSource(countInto(job.Records, func(n int) any { return n })).Via(first)
	for _, next := range rest {
		last = last.Via(next)
	}
	for v := range last.Out() {
		n, _ := v.(int)
		d.Add(n)
	}
	return nil
}

func goStreamsChain(job work.Job, d *work.Digest) error {
	return throughGoStreams(job, d, gsflow.NewMap(work.Triple, 1), gsflow.NewFilter(work.Even, 1), gsflow.NewMap(work.Increment, 1))
}

func goStreamsStage(job work.Job, d *work.Digest) error {
	if job.Order == work.ByKey {
		worker := func(n int) int { return work.IntKey(n) % job.Workers }
		return throughGoStreams(job, d, gsflow.NewKeyed(worker, func() streams.Flow { return gsflow.NewMap(identity, 1) }))
	}
	return throughGoStreams(job, d, gsflow.NewMap(identity, job.Workers))
}

func rillSource(job work.Job) <-chan rill.Try[int] {
	return countInto(job.Records, func(n int) rill.Try[int] { return rill.Try[int]{Value: n} })
}

func rillDrain(results <-chan rill.Try[int], d *work.Digest) error {
	for result := range results {
		if result.Error != nil {
			return result.Error
		}
		d.Add(result.Value)
	}
	return nil
}

func rillChain(job work.Job, d *work.Digest) error {
	tripled := rill.Map(rillSource(job), 1, func(n int) (int, error) { return work.Triple(n), nil })
	even := rill.Filter(tripled, 1, func(n int) (bool, error) { return work.Even(n), nil })
	return rillDrain(rill.Map(even, 1, func(n int) (int, error) { return work.Increment(n), nil }), d)
}

func rillStage(job work.Job, d *work.Digest) error {
	stage := rill.Map[int, int]
	if job.Order == work.InOrder {
		stage = rill.OrderedMap[int, int]
	}
	return rillDrain(stage(rillSource(job), job.Workers, func(n int) (int, error) { return n, nil }), d)
}

// roChain starts from the kind of observable that takes no lock.
func roChain(job work.Job, d *work.Digest) (err error) {
	source := ro.NewUnsafeObservableWithContext(func(ctx context.Context, out ro.Observer[int]) ro.Teardown {
		for n := range job.Records {
			out.NextWithContext(ctx, n)
		}
		out.CompleteWithContext(ctx)
		return nil
	})
	ro.Pipe3(source, ro.Map(work.Triple), ro.Filter(work.Even), ro.Map(work.Increment)).
		Subscribe(ro.NewObserver(func(n int) { d.Add(n) }, func(e error) { err = e }, func() {})).
		Wait()
	return err
}

func seqChain(job work.Job, d *work.Digest) error {
	for n := range mapSeq(filterSeq(mapSeq(count(job.Records), work.Triple), work.Even), work.Increment) {
		d.Add(n)
	}
	return nil
}

func mapSeq(seq iter.Seq[int], f func(int) int) iter.Seq[int] {
	return func(yield func(int) bool) { seq(func(n int) bool { return yield(f(n)) }) }
}

func filterSeq(seq iter.Seq[int], keep func(int) bool) iter.Seq[int] {
	return func(yield func(int) bool) { seq(func(n int) bool { return !keep(n) || yield(n) }) }
}

// poolStage is goroutines on buffered channels. To keep key order each has an input
// of its own, and to keep all order an output too, which are read in rotation.
func poolStage(job work.Job, d *work.Digest) error {
	inputs, outputs := channels(1), channels(1)
	if job.Order != work.Unordered {
		inputs = channels(job.Workers)
	}
	if job.Order == work.InOrder {
		outputs = channels(job.Workers)
	}
	var running sync.WaitGroup
	defer running.Wait()
	for w := range job.Workers {
		in, out := inputs[w%len(inputs)], outputs[w%len(outputs)]
		running.Go(func() {
			for n := range in {
				out <- n
			}
		})
	}
	running.Go(func() {
		for n := range job.Records {
			inputs[work.IntKey(n)%len(inputs)] <- n
		}
		for _, in := range inputs {
			close(in)
		}
	})
	for n := range job.Records {
		d.Add(<-outputs[work.IntKey(n)%len(outputs)])
	}
	return nil
}

func channels(n int) []chan int {
	all := make([]chan int, n)
	for i := range all {
		all[i] = make(chan int, channelSize)
	}
	return all
}
