package flow

import "fmt"

// Route sends each element down one of n branches, the one whose index pick
// returns. An index out of range fails the element. Every branch must be part of
// the run; see [Merge] and [Together].
//
// To send every element down several branches, use the stream several times.
func (s Stream[T]) Route(n int, pick func(T) int) []Stream[T] {
	return route("route", s, n, pick != nil, func() func(T) int { return pick })
}

// Split is [Stream.Route] with two branches.
func (s Stream[T]) Split(matches func(T) bool) (matching, rest Stream[T]) {
	branches := route("split", s, 2, matches != nil, func() func(T) int {
		return func(v T) int {
			if matches(v) {
				return 0
			}
			return 1
		}
	})
	return branches[0], branches[1]
}

// RoundRobin is [Stream.Route] to each branch in turn. The elements of a key are
// spread over the branches, which do not keep order among themselves.
func (s Stream[T]) RoundRobin(n int) []Stream[T] {
	return route("roundrobin", s, n, true, func() func(T) int {
		turn := -1
		return func(T) int {
			turn = (turn + 1) % n
			return turn
		}
	})
}

func route[T any](kind string, s Stream[T], n int, hasFunc bool, newPick func() func(T) int) []Stream[T] {
	router := newNode(kind, roleFused, s.node)
	router.require(hasFunc, "the function is nil")
	router.require(n >= 1, fmt.Sprintf("%d branches are too few; there must be at least 1", n))
	router.branches = max(1, n)
	router.open = func(st *step) error {
		pick, ports := newPick(), make([]*port[T], n)
		for i, branch := range st.consumers { // in the order in which they were made
			ports[i] = newPort[T](branch)
		}
		listen(st.inputs[0], func(scope Scope, v T) {
			i, err := apply(pick, v)
			if err == nil && (i < 0 || i >= n) {
				err = fmt.Errorf("there is no branch %d; pick one from 0 to %d", i, n-1)
			}
			if err != nil {
				st.fail(scope, v, err, 1)
			} else {
				ports[i].emit(scope, v)
			}
		})
		return nil
	}

	branches := make([]Stream[T], router.branches)
	for i := range branches {
		branches[i].node = newNode("branch", roleFused, router)
		branches[i].node.open = func(*step) error { return nil }
	}
	return branches
}
