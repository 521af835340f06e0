package flowtest

import (
	"maps"
	"slices"
	"sync"

	"github.com/eddy/eddy/flow"
)

// Progress tells what has become of a partition's records. It lists them by
// position, in ascending order.
type Progress struct {
	// Commit is where the next owner would begin to read.
	Commit int64
	// Settled records are done with. Failed are those of them that a failure
	// handler took some of.
	Settled, Failed []int64
	// Abandoned records were given back undone.
	Abandoned []int64
	// Pending records are still held by some step.
	Pending []int64
	// Pinned positions hold the commit back; see [flow.Scope.Pin]. A pin that
	// was abandoned stays listed.
	Pinned []int64
	// Marks are those stored with the commit; see [flow.Partition.SetMark].
	Marks map[string]int64
	_     struct{}
}

// An assignment is the ledger of one owner of a partition.
type assignment struct {
	partition *flow.Partition // nil before the first run

	mu       sync.Mutex
	state    Progress // unsorted, and without Pending; Commit is stale until final
	pending  map[int64]struct{}
	next     int64
	heldPins int
	final    bool
}

func newAssignment(commit int64, marks map[string]int64) *assignment {
	return &assignment{state: Progress{Commit: commit, Marks: marks}, next: commit, pending: map[int64]struct{}{}}
}

// advance returns the next position to read, if it is below end.
func (a *assignment) advance(end int64) (int64, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next >= end {
		return 0, false
	}
	a.pending[a.next] = struct{}{}
	a.next++
	return a.next - 1, true
}

func (a *assignment) settle(position int64, outcome flow.Outcome) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.pending, position)
	if !outcome.Settled {
		a.state.Abandoned = append(a.state.Abandoned, position)
		return
	}
	a.state.Settled = append(a.state.Settled, position)
	if outcome.Failed {
		a.state.Failed = append(a.state.Failed, position)
	}
}

func (a *assignment) pin(position int64) func(flow.Outcome) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.heldPins++
	a.state.Pinned = append(a.state.Pinned, position)
	return func(outcome flow.Outcome) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.heldPins--
		if i := slices.Index(a.state.Pinned, position); outcome.Settled && i >= 0 {
			a.state.Pinned = slices.Delete(a.state.Pinned, i, i+1)
		}
	}
}

func (a *assignment) close() {
	a.finalCommit()
	a.partition.Close()
}

func (a *assignment) finalCommit() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.commit()
	a.final = true
}

func (a *assignment) commit() {
	if a.final || a.partition == nil {
		return
	}
	a.state.Commit = slices.Min(slices.Concat([]int64{a.next}, a.state.Abandoned, a.state.Pinned, slices.Collect(maps.Keys(a.pending))))
	a.state.Marks = a.partition.Marks()
}

func (a *assignment) progress() Progress {
	sorted := func(positions []int64) []int64 { return slices.Sorted(slices.Values(positions)) }
	a.mu.Lock()
	defer a.mu.Unlock()
	a.commit()
	return Progress{
		Commit: a.state.Commit, Marks: maps.Clone(a.state.Marks),
		Settled: sorted(a.state.Settled), Failed: sorted(a.state.Failed), Abandoned: sorted(a.state.Abandoned),
		Pending: slices.Sorted(maps.Keys(a.pending)), Pinned: sorted(a.state.Pinned),
	}
}

func (a *assignment) holdsPins() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.heldPins > 0
}
