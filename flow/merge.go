package flow

import (
	"fmt"
	"slices"
	"sync/atomic"
)

func gatherNode[E End](kind string, role role, ends []E) *node {
	inputs := make([]*node, len(ends))
	for i, end := range ends {
		if End(end) != nil {
			inputs[i] = end.last()
		}
	}
	n := newNode(kind, role, inputs...)
	n.require(len(ends) > 0, "it needs at least one stream")
	return n
}

func mergeInputs[T any](st *step) error {
	out := newPort[T](st)
	for _, input := range st.inputs {
		listen(input, func(scope Scope, v T) { out.emit(scope, v) })
	}
	return nil
}

// Merge passes on the elements of all the streams as they come, and ends when
// all have ended. Elements keep their keys.
func Merge[T any](streams ...Upstream[T]) Stream[T] {
	n := gatherNode("merge", roleFused, streams)
	n.open = mergeInputs[T]
	return Stream[T]{n}
}

// Concat passes on the elements of each stream in turn. The sources of each are
// opened at start, and read once the stream before has ended. Streams after the
// first must therefore share no step with the rest of the graph.
func Concat[T any](streams ...Upstream[T]) Stream[T] {
	n := gatherNode("concat", roleFused, streams)
	n.open = func(st *step) error {
		for i, input := range st.inputs[1:] {
			if slices.Index(st.inputs, input) != i+1 || !feedsOnly(input, st) {
				return fmt.Errorf("stream %d shares a step with another part of the graph, so it cannot wait its turn; give it a source of its own, or use Merge", i+2)
			}
			for _, source := range input.sources {
				source.startAfter = append(source.startAfter, st.inputs[i].ended)
			}
		}
		return mergeInputs[T](st)
	}
	return Stream[T]{n}
}

// feedsOnly reports whether all that leads to input leads nowhere but through it to consumer.
func feedsOnly(input, consumer *step) bool {
	for _, earlier := range input.upstream {
		if slices.ContainsFunc(earlier.consumers, func(c *step) bool { return c != input && !slices.Contains(input.upstream, c) }) {
			return false
		}
	}
	return len(input.consumers) == 1 && input.consumers[0] == consumer
}

// Together joins the ends of a graph, of whatever types, into one stream to run.
// It emits nothing, and ends when all of them have. A record is committed when
// all its branches are done. A handler after it takes the failures of every branch.
func Together(ends ...End) Stream[struct{}] {
	// As a stage it shares no segment with its inputs, so they stay independent.
	n := gatherNode("together", roleStage, ends)
	n.open = func(st *step) error {
		newPort[struct{}](st)
		var ended atomic.Int64
		st.inputEnded = func(int) {
			if ended.Add(1) == int64(len(st.inputs)) {
				st.run.spawn(st.name, func() { st.segment.do(st.end) })
			}
		}
		return nil
	}
	return Stream[struct{}]{n}
}
