//go:build cgo

package confluent

import (
	"sync/atomic"
	"time"
)

const (
	standbyStatsEvery = 2 * time.Second
	// standbyLimit bounds the events that pile up, and catchUpTime is left for reading them.
	standbyLimit, catchUpTime = time.Minute, time.Second
)

// A standby stops the goroutine that polls an unused producer ten times a second. That stops only
// while it has an event which no one takes, so the client is made to send statistics, and their
// reader waits. A nil standby never waits.
type standby struct {
	inUse   atomic.Bool
	woken   chan struct{}
	resumed time.Time // the reader's
}

func newStandby() *standby { return &standby{woken: make(chan struct{}, 1)} }

// wait is called by the reader of the events, for each that holds statistics.
func (s *standby) wait() {
	if s == nil || s.inUse.Load() || time.Since(s.resumed) < catchUpTime {
		return
	}
	select {
	case <-s.woken:
	case <-time.After(standbyLimit):
	}
	s.resumed = time.Now()
}

// leave has the events read until the next enter.
func (s *standby) leave() {
	if s == nil {
		return
	}
	s.inUse.Store(true)
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *standby) enter() {
	if s != nil {
		s.inUse.Store(false)
	}
}
