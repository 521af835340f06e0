package statecache

import "github.com/tidwall/btree"

// A row with a nil value is a deletion that has yet to reach the disk.
type row struct {
	value []byte
	due   int64
}

type entry struct {
	key string
	row
}

type size struct{ keys, bytes int64 }

// add counts a row in, or with a sign of -1 out.
func (s *size) add(sign int64, key string, value []byte) {
	if value != nil {
		s.keys += sign
		s.bytes += sign * int64(len(key)+len(value))
	}
}

// What the trees and the allocator take beside the bytes themselves.
const rowOverhead, timerOverhead = 108, 80

// memory is a cache's rows on the heap. They leave in the order of their keys, round and round,
// so that those which share a page on disk are written together.
type memory struct {
	rows   btree.Map[string, row]
	timers timerTree
	hand   string // where the next eviction starts
	size   size
	cost   int64
}

func (m *memory) put(key string, r row) {
	old, replaced := m.rows.Set(key, r)
	if replaced {
		m.uncount(key, old)
	}
	m.moveTimer(key, old.due, r.due)
	m.size.add(1, key, r.value)
	m.cost += costOf(key, r)
}

func (m *memory) remove(key string) {
	if old, removed := m.rows.Delete(key); removed {
		m.uncount(key, old)
		m.moveTimer(key, old.due, 0)
	}
}

func (m *memory) moveTimer(key string, from, to int64) {
	if from == to {
		return
	}
	if from != 0 {
		m.timers.delete(positionOf(from, key))
	}
	if to != 0 {
		m.timers.add(timer{positionOf(to, key), key})
	}
}

func (m *memory) uncount(key string, old row) {
	m.size.add(-1, key, old.value)
	m.cost -= costOf(key, old)
}

func costOf(key string, r row) int64 {
	cost := rowOverhead + len(key) + len(r.value)
	if r.due != 0 {
		cost += timerOverhead
	}
	if r.due != 0 && len(key) >= longKey {
		cost += longKey
	}
	return int64(cost)
}

// next returns up to n rows to evict, and none only if there are none.
func (m *memory) next(n int) []entry {
	if last, _, _ := m.rows.Max(); last < m.hand {
		m.hand = ""
	}
	entries := make([]entry, 0, min(n, m.rows.Len()))
	m.rows.Ascend(m.hand, func(key string, r row) bool {
		entries = append(entries, entry{key, r})
		return len(entries) < n
	})
	return entries
}

func (m *memory) evict(entries []entry) {
	for _, e := range entries {
		m.remove(e.key)
	}
	m.hand = entries[len(entries)-1].key + "\x00"
}
