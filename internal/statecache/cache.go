// Package statecache holds the committed rows of a changelog's partition, and their timers: in
// memory up to a budget, and beyond it in a temporary file. The file has no name and ends with
// the process, so a stale disk can never be served.
package statecache

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// ErrClosed is the error of a cache that is closed.
var ErrClosed = errors.New("the state cache is closed")

// A Cache maps keys of any length to values. It is safe for concurrent use.
//
// One whose disk has failed lets go of its rows, and answers every later call with that error.
type Cache struct {
	budget *Budget
	held   atomic.Int64 // its share of the budget

	mu     sync.RWMutex
	memory memory // newer than the disk, whose rows and timers it hides
	disk   disk   // nil until the first spill
	err    error
}

// A disk is where the rows go that do not fit in memory. Only get and size run beside each other.
type disk interface {
	// get returns a copy of the value, or nil if there is none.
	get(key string) ([]byte, error)
	// write stores one or more of the first entries, and returns how many.
	write([]entry) (int, error)
	// timers returns the first n timers from one position until another.
	timers(from, until position, n int) ([]timer, error)
	dropTimers([]timer) error
	size() size
	close() error
}

// Get returns a key's value, which stays valid and which the caller must not change.
func (c *Cache) Get(key string) (value []byte, found bool, err error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.err != nil {
		return nil, false, c.err
	}
	r, inMemory := c.memory.rows.Get(key)
	if !inMemory && c.disk != nil {
		if r.value, err = c.disk.get(key); err != nil {
			return nil, false, c.explain(err)
		}
	}
	return r.value, r.value != nil, nil
}

// Put stores key, and a copy of value. The key's timer becomes due, in Unix milliseconds, or none for 0.
// The error may be that of another cache of the budget, which could not make room.
func (c *Cache) Put(key string, value []byte, due int64) error {
	return c.set(key, row{value: slices.Clip(append([]byte{}, value...)), due: max(due, 0)})
}

// Delete removes a key and its timer. It can fail as [Cache.Put] does.
func (c *Cache) Delete(key string) error { return c.set(key, row{}) }

func (c *Cache) set(key string, r row) error {
	c.mu.Lock()
	err := c.err
	switch {
	case err != nil:
	case r.value == nil && c.disk == nil:
		c.memory.remove(key)
	default:
		c.memory.put(key, r)
	}
	c.account()
	c.mu.Unlock()
	if err != nil {
		return err
	}
	return c.budget.enforce()
}

// Size returns the number of keys, and the bytes of keys and values. Once rows are on disk it
// can be too high: a row there still counts until its replacement or deletion has followed it.
func (c *Cache) Size() (keys, bytes int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var onDisk size
	if c.disk != nil {
		onDisk = c.disk.size()
	}
	return c.memory.size.keys + onDisk.keys, c.memory.size.bytes + onDisk.bytes
}

// Close gives back the cache's memory and its file. Later calls return [ErrClosed].
func (c *Cache) Close() error {
	defer c.budget.forget(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(c.err, ErrClosed) {
		return ErrClosed
	}
	return c.end(ErrClosed)
}

// spill moves a few rows to disk, so that no call waits long.
func (c *Cache) spill() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries := c.memory.next(batchRows)
	if len(entries) == 0 {
		return nil
	}
	if c.disk == nil {
		if c.disk, err = c.budget.newDisk(); err != nil {
			return c.fail(err)
		}
	}
	n, err := c.disk.write(entries)
	if err != nil {
		return c.fail(err)
	}
	c.memory.evict(entries[:n])
	c.account()
	return nil
}

func (c *Cache) account() {
	c.budget.used.Add(c.memory.cost - c.held.Swap(c.memory.cost))
}

func (c *Cache) explain(err error) error {
	return fmt.Errorf("keep state that does not fit in memory in directory %s: %w; make room there, or use a directory that exists and can be written", c.budget.dir, err)
}

func (c *Cache) fail(err error) error {
	_ = c.end(c.explain(err)) // the first error is the cause
	return c.err
}

func (c *Cache) end(why error) (err error) {
	if c.disk != nil {
		err = c.disk.close()
	}
	c.memory, c.disk, c.err = memory{}, nil, why
	c.account()
	return err
}
