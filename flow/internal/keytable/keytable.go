// Package keytable is the map from keys to waiting elements that a stage changes twice
// for each element. Under that churn it is faster than a built-in map, and it gives its
// memory back.
package keytable

import "math/bits"

const (
	minSlots = 1 << 6
	// keptSlots is the size below which a table never shrinks: most fill and empty all the time.
	// One that stayed larger would miss the cache at each element.
	keptSlots = 1 << 11
)

// A Table maps keys other than zero to values. The zero Table is empty. It is not safe
// for concurrent use.
type Table[K ~uint64, V any] struct {
	// slots is probed linearly. Its length is a power of two, and at least half is free.
	slots []slot[K, V]
	len   int
}

type slot[K, V any] struct {
	key   K
	value V
}

// Len returns the number of keys.
func (t *Table[K, V]) Len() int { return t.len }

// Swap stores value under key, and returns the value that was there, or the zero V.
func (t *Table[K, V]) Swap(key K, value V) (old V) {
	if 2*t.len >= len(t.slots) {
		t.resize(max(minSlots, 2*len(t.slots)))
	}
	s := &t.slots[t.find(key)]
	if s.key == 0 {
		t.len++
	}
	old, *s = s.value, slot[K, V]{key, value}
	return old
}

// Delete removes key, if it is there.
func (t *Table[K, V]) Delete(key K) {
	if t.len == 0 {
		return
	}
	hole, mask := t.find(key), len(t.slots)-1
	if t.slots[hole].key == 0 {
		return
	}
	// A search ends at a free slot, so the keys that were placed past this one move up.
	for i := (hole + 1) & mask; t.slots[i].key != 0; i = (i + 1) & mask {
		if (i-t.home(t.slots[i].key))&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = slot[K, V]{}
	if t.len--; len(t.slots) > max(keptSlots, 64*t.len) {
		t.resize(max(keptSlots, len(t.slots)/8))
	}
}

// find returns the slot that has key, or else the free one where it belongs.
func (t *Table[K, V]) find(key K) int {
	i := t.home(key)
	for t.slots[i].key != key && t.slots[i].key != 0 {
		i = (i + 1) & (len(t.slots) - 1)
	}
	return i
}

// home is Fibonacci hashing, since a source's keys may be plain numbers.
func (t *Table[K, V]) home(key K) int {
	slot, _ := bits.Mul64(uint64(key)*0x9e3779b97f4a7c15, uint64(len(t.slots)))
	return int(slot)
}

func (t *Table[K, V]) resize(n int) {
	old := t.slots
	t.slots = make([]slot[K, V], n)
	for _, s := range old {
		if s.key != 0 {
			t.slots[t.find(s.key)] = s
		}
	}
}
