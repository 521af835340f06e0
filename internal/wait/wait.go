// Package wait sleeps no longer than a context lasts.
package wait

import (
	"context"
	"time"
)

// For reports whether d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

var epoch = time.Now()

// UntilBeat returns the time until the process's next multiple of period. Goroutines that sleep
// for that wake together, and waking the runtime is most of what an idle process costs.
func UntilBeat(period time.Duration) time.Duration { return period - time.Since(epoch)%period }

// Tick is time.Tick for a period of whole seconds. Its ticks fall on the beat, so the first may be up to a second late.
func Tick(period time.Duration) <-chan time.Time {
	ticker := time.NewTicker(period)
	time.AfterFunc(UntilBeat(time.Second), func() { ticker.Reset(period) })
	return ticker.C
}
