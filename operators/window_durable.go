package operators

import (
	"context"
	"fmt"
	"time"

	"github.com/eddy/eddy/internal/keyed"
)

// durableWindows is [Windows] on rows that hold an S.
type durableWindows[T any, K comparable, A, S any] struct {
	Windows[T, K, A]
	rows grouping[T, K, S]
}

func (w Windows[T, K, A]) program() keyed.Program[T, Window[K, A]] {
	if w.shape.isSession() {
		d := sessionWindows[T, K, A]{w.onRows[[]storedSession[A]]()}
		return d.newProgram(d.add, d.close)
	}
	d := fixedWindows[T, K, A]{w.onRows[storedWindow[A]]()}
	d.rows.KeyOfRow = keyBeforeSuffix
	return d.newProgram(d.add, d.close)
}

func (w Windows[T, K, A]) onRows[S any]() durableWindows[T, K, A, S] {
	d := durableWindows[T, K, A, S]{w, newGrouping[S](w.describe(), w.key, bounds{byPartition: w.byPartition})}
	d.rows.Flushes = true
	if size := time.Duration(w.shape.size); w.eventTime != nil {
		d.rows.Clock = &keyed.Clock{Lateness: w.lateness, IdleAfter: w.idleAfter, Reach: size, Lag: size, Retire: retireCheckpoint}
	}
	return d
}

// newProgram calls add with the elements that are in time.
func (d *durableWindows[T, K, A, S]) newProgram(
	add func(*keyed.Call, T) error, timer func(context.Context, *keyed.Call, keyed.Row) ([]Window[K, A], error),
) keyed.Program[T, Window[K, A]] {
	p := d.rows.newProgram[Window[K, A]](d.validate())
	p.Route, p.Timer = d.route, timer
	checkInTime := d.checkInTime
	p.Element = func(_ context.Context, c *keyed.Call, v T) ([]Window[K, A], error) {
		if d.eventTime == nil {
			c.Stamp = keyed.Stamp{Time: time.Now().UnixNano(), Settled: keyed.Never}
		} else if err := checkAtOwner(c, checkInTime); err != nil {
			return nil, err
		}
		return nil, add(c, v)
	}
	return p
}

// describe is stored, and differs between windows whose rows mean different things.
func (w Windows[T, K, A]) describe() string {
	size, slide := time.Duration(w.shape.size), time.Duration(w.shape.slide)
	text := fmt.Sprintf("windows of %v every %v", size, slide)
	if w.shape.isSession() {
		text = fmt.Sprintf("sessions with a gap of %v", size)
	}
	if w.eventTime != nil {
		text += " by event time"
	}
	return text
}

func (d *durableWindows[T, K, A, S]) route(at keyed.Reading, v T) (keyed.Routing, error) {
	to, err := d.rows.route(at, v)
	if err != nil || d.eventTime == nil {
		return to, err
	}
	if to.Time, err = checkEventTime(d.eventTime(v), at.Origin, d.maxAhead); err != nil {
		return to, err
	}
	// The release that rebuilt windows from the log has left its commit at the oldest open one.
	inherited := readCheckpoint(at.Marks, at.Step)
	to.Watermark, to.Settled = max(at.Watermark, inherited.watermarkAt(at.Position)), keyed.Never
	if at.Position < inherited.settled.position {
		to.Settled = inherited.settled.watermark
	}
	if to.Drop = inherited.hasSettled(at.Position, to.Time, d.shape); to.Drop {
		return to, nil
	}
	if to.Closed = inherited.closedFor(at.Position, to.Time, to.Watermark); !d.shape.isLate(to.Time, to.Closed) {
		to.Closed = keyed.Never
	}
	to.Watermark = max(to.Watermark, to.Time-int64(d.lateness))
	return to, nil
}

// wakeTime returns a window's end in the store's time.
func (d *durableWindows[T, K, A, S]) wakeTime(end int64) int64 {
	if d.eventTime == nil {
		return keyed.WakeTime(utc(end))
	}
	return eventWakeTime(end)
}
