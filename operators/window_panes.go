package operators

import (
	"cmp"
	"container/heap"
	"slices"
)

// A shape says which windows a time belongs to. Times are Unix nanoseconds.
type shape struct {
	size  int64 // for sessions, the gap
	slide int64 // zero for sessions
}

func (s shape) isSession() bool { return s.slide == 0 }

// starts returns the starts of the first and last fixed windows that cover t.
func (s shape) starts(t int64) (first, last int64) {
	floor := func(t int64) int64 { return t - (t%s.slide+s.slide)%s.slide }
	return floor(t-s.size) + s.slide, floor(t)
}

// isLate reports whether t could belong to a window that ends by closed.
func (s shape) isLate(t, closed int64) bool {
	if s.isSession() {
		return t < closed
	}
	first, _ := s.starts(t)
	return first+s.size <= closed
}

// reach returns the end of the last window that t would open by itself.
func (s shape) reach(t int64) int64 {
	if s.isSession() {
		return t + s.size
	}
	_, last := s.starts(t)
	return last + s.size
}

// A pane is an open window.
type pane[K comparable, A any] struct {
	key        K
	start, end int64
	count      int
	value      A
	anchor     *anchor // at its first record

	serial uint64 // orders the panes that end together
	index  int    // in the heap
}

// A change is what one element makes of one window.
type change[K comparable, A any] struct {
	pane       *pane[K, A] // nil if the window is new
	absorbs    *pane[K, A] // the later session that the element bridges to
	start, end int64
	value      A
}

// panes are one partition's open windows.
type panes[K comparable, A any] struct {
	byKey  map[K][]*pane[K, A] // by start
	byEnd  paneHeap[K, A]
	serial uint64
}

func startOrder[K comparable, A any](p *pane[K, A], start int64) int {
	return cmp.Compare(p.start, start)
}

// plan appends the changes that an element at t calls for. Their values are those
// before the element. It changes nothing, so that a failed element leaves no trace.
func (ps *panes[K, A]) plan(changes []change[K, A], s shape, key K, t int64) []change[K, A] {
	open := ps.byKey[key]
	if s.isSession() {
		return append(changes, planSession(open, t, t+s.size))
	}
	first, last := s.starts(t)
	i, _ := slices.BinarySearchFunc(open, first, startOrder)
	for start := first; start <= last; start += s.slide {
		c := change[K, A]{start: start, end: start + s.size}
		if i < len(open) && open[i].start == start {
			c.pane, c.value = open[i], open[i].value
			i++
		}
		changes = append(changes, c)
	}
	return changes
}

// planSession joins a span to the sessions that it overlaps. As none is shorter
// than the span, those are at most two.
func planSession[K comparable, A any](open []*pane[K, A], start, end int64) change[K, A] {
	c := change[K, A]{start: start, end: end}
	i, _ := slices.BinarySearchFunc(open, start, startOrder)
	for _, p := range open[max(0, i-1):min(i+1, len(open))] {
		if p.end <= start || end <= p.start {
			continue
		}
		c.start, c.end = min(c.start, p.start), max(c.end, p.end)
		if c.pane == nil {
			c.pane, c.value = p, p.value
		} else {
			c.absorbs = p
		}
	}
	return c
}

// apply makes a change, and returns the pane that has the element.
func (ps *panes[K, A]) apply(key K, c change[K, A]) *pane[K, A] {
	p := c.pane
	if p == nil {
		ps.serial++
		p = &pane[K, A]{key: key, start: c.start, end: c.end, serial: ps.serial}
		open := ps.byKey[key]
		i, _ := slices.BinarySearchFunc(open, p.start, startOrder)
		ps.byKey[key] = slices.Insert(open, i, p)
		heap.Push(&ps.byEnd, p)
	}
	if c.absorbs != nil {
		ps.remove(c.absorbs)
		p.count += c.absorbs.count
	}
	p.start, p.value = c.start, c.value
	p.count++
	if p.end != c.end {
		p.end = c.end
		heap.Fix(&ps.byEnd, p.index)
	}
	return p
}

func (ps *panes[K, A]) remove(p *pane[K, A]) {
	heap.Remove(&ps.byEnd, p.index)
	if open := ps.byKey[p.key]; len(open) <= 1 {
		delete(ps.byKey, p.key)
	} else {
		i := slices.Index(open, p)
		ps.byKey[p.key] = slices.Delete(open, i, i+1)
	}
}

func (ps *panes[K, A]) len() int { return len(ps.byEnd) }

// endsBy reports whether a pane ends at or before t.
func (ps *panes[K, A]) endsBy(t int64) bool { return ps.len() > 0 && ps.firstEnd() <= t }

func (ps *panes[K, A]) firstEnd() int64 { return ps.byEnd[0].end }

func (ps *panes[K, A]) lastEnd() int64 {
	return slices.MaxFunc(ps.byEnd, func(a, b *pane[K, A]) int { return cmp.Compare(a.end, b.end) }).end
}

// takeFirst removes the panes that end first.
func (ps *panes[K, A]) takeFirst() (taken []*pane[K, A]) {
	for end := ps.firstEnd(); ps.endsBy(end); {
		p := ps.byEnd[0]
		ps.remove(p)
		taken = append(taken, p)
	}
	return taken
}

type paneHeap[K comparable, A any] []*pane[K, A]

func (h paneHeap[K, A]) Len() int { return len(h) }

func (h paneHeap[K, A]) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].end, h[j].end), cmp.Compare(h[i].serial, h[j].serial)) < 0
}

func (h paneHeap[K, A]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *paneHeap[K, A]) Push(x any) {
	p := x.(*pane[K, A]) //nolint:errcheck // nothing else is pushed
	p.index = len(*h)
	*h = append(*h, p)
}

func (h *paneHeap[K, A]) Pop() any {
	last := len(*h) - 1
	*h = slices.Delete(*h, last, last+1)
	return nil // no caller wants it
}
