package flow_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

// A token is an element of a random graph. It tells where it came from.
type token struct {
	partition, position int
	key                 string
	delivery            int    // of its partition
	path                string // tells apart the elements of one record
}

// A path is a random stream, with a model of what it does to a record.
type path struct {
	stream flow.Stream[token]
	// model returns the elements that come out for a record, and tells owe of each
	// thing that must have happened on the way.
	model func(record token, owe func(event)) []token
	// keyed is true while elements have their source's key, and ordered while
	// they also have its order.
	keyed, ordered bool
}

// An event is a call that succeeded, or a failure of that step that a handler took.
type event struct {
	step    string
	handled bool
	token   token
}

// A world is what the steps of one random graph have seen.
type world struct {
	salt    int
	steps   int
	ordered map[string]path // the input of each stage that must see every key in order

	mu      sync.Mutex
	events  map[event]bool
	calls   map[string][]token // by stage
	running map[string]bool    // by stage and key
	faults  []string
}

// dice gives each step the same number for an element on every delivery.
func (w *world) dice(step string, v token, sides int) int {
	h := fnv.New64a()
	fmt.Fprint(h, w.salt, step, v.partition, v.position, v.path, sides)
	return int(h.Sum64() >> 8 % uint64(sides))
}

func (w *world) name(kind string) string {
	w.steps++
	return fmt.Sprint(kind, w.steps)
}

func (w *world) note(e event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events[e] = true
}

func handledAt(step string, v token) event {
	return event{step, true, token{partition: v.partition, position: v.position}}
}

// enter notes that a stage has begun a call for v. The result notes its return.
func (w *world) enter(step string, in path, v token) (leave func()) {
	slot := fmt.Sprint(step, "/", v.partition, "/", v.key)
	w.mu.Lock()
	defer w.mu.Unlock()
	if in.keyed && v.key != "" && w.running[slot] {
		w.faults = append(w.faults, "two calls at once for "+slot)
	}
	w.running[slot] = true
	w.calls[step] = append(w.calls[step], v)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.running[slot] = false
	}
}

// then returns the path that adds a step to in. f models the step.
func (in path) then(stream flow.Stream[token], f func(v token, owe func(event)) []token) path {
	out := in
	out.stream = stream
	out.model = func(record token, owe func(event)) (results []token) {
		for _, v := range in.model(record, owe) {
			results = append(results, f(v, owe)...)
		}
		return results
	}
	return out
}

func (w *world) grow(t *rapid.T, in path, depth int) path {
	kinds := []func(*rapid.T, path) path{w.stage, w.stage, w.stage, w.tryMap, w.tryMap, w.flatMap, w.batch, w.bulk, w.keyBy}
	if depth > 0 {
		kinds = append(kinds, func(t *rapid.T, in path) path { return w.diamond(t, in, depth-1) })
	}
	for range rapid.IntRange(1, 2+depth).Draw(t, "steps") {
		in = kinds[rapid.IntRange(0, len(kinds)-1).Draw(t, "kind")](t, in)
	}
	return in
}

// failing models a step that gives up on some elements, and may add a fallback for it.
func (w *world) failing(t *rapid.T, in path, step string, s flow.Stream[token], hopeless func(token) bool) path {
	// After a batch, a failure's input is no longer the element that failed.
	replaced := in.keyed && rapid.Bool().Draw(t, "fallback")
	if replaced {
		s = s.Fallback(func(_ context.Context, f flow.Failure) (token, error) {
			v, _ := f.Input.(token)
			return v, nil
		}, flow.When(func(f flow.Failure) bool { return f.Step == step }), flow.Workers(2))
	}
	return in.then(s, func(v token, owe func(event)) []token {
		if !hopeless(v) {
			owe(event{step: step, token: v})
		} else if !replaced {
			owe(handledAt(step, v))
			return nil
		}
		return []token{v}
	})
}

func (w *world) tryMap(t *rapid.T, in path) path {
	step := w.name("trymap")
	hopeless := func(v token) bool { return w.dice(step, v, 5) == 0 }
	return w.failing(t, in, step, in.stream.TryMap(func(v token) (token, error) {
		time.Sleep(time.Duration(w.dice(step, v, 2)) * time.Millisecond)
		if hopeless(v) {
			return v, errBoom
		}
		w.note(event{step: step, token: v})
		return v, nil
	}).Named(step), hopeless)
}

func (w *world) options(t *rapid.T, step string, in path) []flow.Option {
	if in.ordered {
		w.ordered[step] = in
	}
	opts := []flow.Option{flow.Workers(rapid.IntRange(1, 4).Draw(t, "workers")), flow.Buffer(rapid.IntRange(1, 8).Draw(t, "buffer"))}
	if rapid.IntRange(0, 3).Draw(t, "in order") == 3 {
		opts = append(opts, flow.InOrder())
	}
	return opts
}

func (w *world) stage(t *rapid.T, in path) path {
	step, retries := w.name("do"), rapid.IntRange(0, 2).Draw(t, "retries")
	failures := func(v token) int { return max(0, w.dice(step, v, 10)-6) }
	s := in.stream.Do(func(ctx context.Context, v token) error {
		defer w.enter(step, in, v)()
		time.Sleep(time.Duration(w.dice(step, v, 4)) * time.Millisecond)
		if flow.Attempt(ctx) > failures(v) {
			w.note(event{step: step, token: v})
			return nil
		}
		switch w.dice(step, v, 3) {
		case 0:
			panic(errBoom)
		case 1:
			return sleep(ctx, time.Hour)
		}
		return errBoom
	}, append(w.options(t, step, in), flow.Timeout(5*time.Millisecond))...).
		Named(step).RetryWithBackoff(retry.Fixed(4 * time.Millisecond).Retries(retries))
	return w.failing(t, in, step, s, func(v token) bool { return failures(v) > retries })
}

func (w *world) bulk(t *rapid.T, in path) path {
	step := w.name("bulk")
	hopeless := func(v token) bool { return w.dice(step, v, 6) == 0 }
	s := in.stream.ProcessBatch(3, 3*time.Millisecond, func(_ context.Context, items []*flow.Item[token, token]) error {
		for _, it := range items {
			defer w.enter(step, in, it.Value)()
		}
		time.Sleep(time.Millisecond)
		for _, it := range items {
			if hopeless(it.Value) {
				it.Fail(errBoom)
				break // the rest are offered again
			}
			w.note(event{step: step, token: it.Value})
			it.Succeed(it.Value)
		}
		return nil
	}, w.options(t, step, in)...).Named(step).RetryWithBackoff(retry.Fixed(time.Millisecond).Retries(1))
	return w.failing(t, in, step, s, hopeless)
}

func (w *world) flatMap(_ *rapid.T, in path) path {
	step := w.name("flatmap")
	spread := func(v token) (results []token) {
		for i := range w.dice(step, v, 3) {
			derived := v
			derived.path += fmt.Sprint(".", i)
			results = append(results, derived)
		}
		return results
	}
	return in.then(in.stream.FlatMap(spread), func(v token, _ func(event)) []token { return spread(v) })
}

func (w *world) batch(t *rapid.T, in path) path {
	in.stream = flow.Flatten(in.stream.Batch(rapid.IntRange(1, 5).Draw(t, "size"), 3*time.Millisecond))
	in.keyed, in.ordered = false, false
	return in
}

func (w *world) keyBy(_ *rapid.T, in path) path {
	in.stream = in.stream.KeyBy(func(v token) int { return v.position % 2 })
	in.keyed, in.ordered = false, false
	return in
}

// diamond fans out or splits, and merges again.
func (w *world) diamond(t *rapid.T, in path, depth int) path {
	step, split := w.name("diamond"), rapid.Bool().Draw(t, "split")
	starts := []flow.Stream[token]{in.stream, in.stream}
	if split {
		starts = in.stream.Route(2, func(v token) int { return w.dice(step, v, 2) })
	}
	var ends [2]path
	for i, s := range starts {
		mark := func(v token) token { v.path += fmt.Sprint("/", i); return v }
		ends[i] = w.grow(t, in.then(s.Map(mark), func(v token, _ func(event)) []token {
			if split && w.dice(step, v, 2) != i {
				return nil
			}
			return []token{mark(v)}
		}), depth)
	}
	return path{
		stream: flow.Merge(ends[0].stream, ends[1].stream),
		keyed:  ends[0].keyed && ends[1].keyed,
		model: func(record token, owe func(event)) []token {
			return slices.Concat(ends[0].model(record, owe), ends[1].model(record, owe))
		},
	}
}

// sink ends a path in a sink that confirms a little later.
func (w *world) sink(in path) path {
	step := w.name("sink")
	return in.then(in.stream.To(asyncSink(func(_ context.Context, v token, confirm func(error)) error {
		time.AfterFunc(2*time.Millisecond, func() { w.note(event{step: step, token: v}); confirm(nil) })
		return nil
	})).Stream, func(v token, owe func(event)) []token {
		owe(event{step: step, token: v})
		return nil
	})
}

// handler fails on its first attempt for some records.
func (w *world) handler() flow.Sink[flow.Failure] {
	return flow.SinkFunc(func(ctx context.Context, f flow.Failure) error {
		v, _ := f.Origin.(token)
		time.Sleep(2 * time.Millisecond)
		if flow.Attempt(ctx) == 1 && w.dice("handler", v, 8) == 0 {
			return errOther
		}
		w.note(handledAt(f.Step, v))
		return nil
	})
}
