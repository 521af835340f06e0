package idempotent

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/gammazero/deque"

	"github.com/eddy/eddy/operators/idempotent/internal/mark"
)

// Memory keeps the latest marks in the process. They are lost on a restart, and
// do not follow a partition to another process.
type Memory struct {
	capacity int

	mu      sync.Mutex
	marked  map[string]struct{}
	order   deque.Deque[string]      // of marked, oldest first
	running map[string]chan struct{} // closed when the call ends
}

// NewMemory returns a store that forgets its oldest mark once it has more than
// capacity, which must be at least 1.
func NewMemory(capacity int) (*Memory, error) {
	if capacity < 1 {
		return nil, fmt.Errorf("idempotent.NewMemory(%d): the capacity must be at least 1", capacity)
	}
	return &Memory{capacity: capacity, marked: map[string]struct{}{}, running: map[string]chan struct{}{}}, nil
}

// Once returns a function that calls f unless f has succeeded for the element's id.
func (m *Memory) Once[T any](id func(T) string, f func(context.Context, T) error) func(context.Context, T) error {
	return func(ctx context.Context, v T) error {
		key := strings.Clone(id(v)) // or a short id could keep its whole record in memory
		if err := mark.CheckID(key); err != nil {
			return err
		}
		if claimed, err := m.claim(ctx, key); !claimed {
			return err
		}
		succeeded := false
		defer func() { m.release(key, succeeded) }()
		err := f(ctx, v)
		succeeded = err == nil
		return err
	}
}

// claim waits until no call runs for id, and reports whether one is needed.
func (m *Memory) claim(ctx context.Context, id string) (bool, error) {
	for {
		m.mu.Lock()
		_, marked := m.marked[id]
		ended, running := m.running[id]
		if !marked && !running {
			m.running[id] = make(chan struct{})
		}
		m.mu.Unlock()
		if !running {
			return !marked, nil
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (m *Memory) release(id string, succeeded bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.running[id])
	delete(m.running, id)
	if !succeeded {
		return
	}
	m.marked[id] = struct{}{}
	if m.order.PushBack(id); m.order.Len() > m.capacity {
		delete(m.marked, m.order.PopFront())
	}
}
