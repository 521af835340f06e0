package statecache

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// longKey is the length from which a key is shortened, as bbolt is slow with long ones and refuses very long ones.
const longKey = 256

// shorten returns a name of at most longKey bytes that no other key has.
func shorten(key string) string {
	if len(key) < longKey {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return key[:longKey-len(sum)] + string(sum[:])
}

// dueBytes is the length of a time in a position or a stored row.
const dueBytes = 8

// A position is a timer's time and its shortened key, and sorts by them in that order.
type position struct {
	due  uint64
	name string
}

func positionOf(due int64, key string) position { return position{uint64(due), shorten(key)} }

func (p position) compare(other position) int {
	if p.due != other.due {
		return cmp.Compare(p.due, other.due)
	}
	return strings.Compare(p.name, other.name)
}

// next returns the least position after p.
func (p position) next() position { return position{p.due, p.name + "\x00"} }

// encode returns bytes that sort as p does.
func (p position) encode() []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, dueBytes+len(p.name)), p.due), p.name...)
}

func decodePosition(b []byte) position {
	return position{binary.BigEndian.Uint64(b), string(b[dueBytes:])}
}

type timer struct {
	at  position
	key string
}

// A timerTree holds the timers that are in memory. Its zero value is empty.
type timerTree struct{ tree *btree.BTreeG[timer] }

func (t *timerTree) add(added timer) {
	if t.tree == nil {
		t.tree = btree.NewBTreeGOptions(func(a, b timer) bool { return a.at.compare(b.at) < 0 }, btree.Options{NoLocks: true})
	}
	t.tree.Set(added)
}

// delete takes the position of a timer that was added.
func (t *timerTree) delete(at position) { t.tree.Delete(timer{at: at}) }

// between yields the timers from one position until another.
func (t *timerTree) between(from, until position) iter.Seq[timer] {
	return func(yield func(timer) bool) {
		if t.tree != nil {
			t.tree.Ascend(timer{at: from}, func(each timer) bool { return each.at.compare(until) < 0 && yield(each) })
		}
	}
}

// Due returns up to limit keys whose timers are due by a time in Unix milliseconds, earliest
// first. A timer stays until its key is put or deleted.
func (c *Cache) Due(through int64, limit int) (keys []string, _ error) {
	var from position
	until := position{due: uint64(max(through, 0)) + 1}
	if keys, all := c.dueInMemory(until, limit); all {
		return keys, nil
	}
	seen := map[string]bool{} // a timer may be moved between two pages
	for {
		page, err := c.timers(from, until)
		if err != nil {
			return nil, err
		}
		for _, t := range page {
			if len(keys) < limit && !seen[t.key] {
				keys, seen[t.key] = append(keys, t.key), true
			}
		}
		if len(keys) >= limit || len(page) < batchRows {
			return keys, nil
		}
		from = page[len(page)-1].at.next()
	}
}

// dueInMemory reports false unless memory has all the timers.
func (c *Cache) dueInMemory(until position, limit int) (keys []string, all bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.err != nil || c.disk != nil {
		return nil, false
	}
	for t := range c.memory.timers.between(position{}, until) {
		if len(keys) >= limit {
			break
		}
		keys = append(keys, t.key)
	}
	return keys, true
}

// timers returns the first batchRows timers from one position until another. The cache has a disk, or has failed.
func (c *Cache) timers(from, until position) (page []timer, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return nil, c.err
	}
	for t := range c.memory.timers.between(from, until) {
		if page = append(page, t); len(page) == batchRows {
			break
		}
	}
	onDisk, err := c.timersOnDisk(from, until)
	if err != nil {
		return nil, c.fail(err)
	}
	page = append(page, onDisk...)
	slices.SortFunc(page, func(a, b timer) int { return a.at.compare(b.at) })
	return page[:min(len(page), batchRows)], nil
}

// timersOnDisk returns at least batchRows timers, or all. It drops those that a row in memory has
// replaced, or every call would pass all the timers that have fired.
func (c *Cache) timersOnDisk(from, until position) (live []timer, _ error) {
	for len(live) < batchRows {
		page, err := c.disk.timers(from, until, batchRows)
		if err != nil || len(page) == 0 {
			return live, err
		}
		var replaced []timer
		for _, t := range page {
			if _, inMemory := c.memory.rows.Get(t.key); inMemory {
				replaced = append(replaced, t)
			} else {
				live = append(live, t)
			}
		}
		if len(replaced) > 0 {
			if err := c.disk.dropTimers(replaced); err != nil {
				return nil, err
			}
		}
		from = page[len(page)-1].at.next()
	}
	return live, nil
}
