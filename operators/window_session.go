package operators

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/eddy/eddy/internal/keyed"
)

// A storedSession is an open session. Times are Unix nanoseconds.
type storedSession[A any] struct {
	Start, End int64
	Count      int
	Value      A
	// Settled, if set, is the time through which an earlier release has emitted its key's sessions.
	Settled *int64 `json:",omitempty"`
}

// sessionWindows keep a key's sessions in one row, by their starts.
type sessionWindows[T any, K comparable, A any] struct {
	durableWindows[T, K, A, []storedSession[A]]
}

func (d *sessionWindows[T, K, A]) add(c *keyed.Call, v T) error {
	open, _, err := d.rows.load(c, c.Key)
	if err != nil {
		return err
	}
	joined := storedSession[A]{Start: c.Time, End: c.Time + d.shape.size}
	if c.Settled != keyed.Never {
		joined.Settled = &c.Settled
	}
	open = slices.DeleteFunc(open, func(p storedSession[A]) bool {
		if p.End <= c.Time || c.Time+d.shape.size <= p.Start {
			return false
		}
		if joined.Count > 0 {
			p.Value = d.merge(joined.Value, p.Value)
		}
		joined = storedSession[A]{min(joined.Start, p.Start), max(joined.End, p.End), joined.Count + p.Count, p.Value, joined.Settled}
		if p.Settled == nil || joined.Settled != nil && *p.Settled < *joined.Settled {
			joined.Settled = p.Settled
		}
		return true
	})
	joined.Count, joined.Value = joined.Count+1, d.fold(joined.Value, v)
	i, _ := slices.BinarySearchFunc(open, joined.Start, func(p storedSession[A], start int64) int { return cmp.Compare(p.Start, start) })
	return d.save(c, slices.Insert(open, i, joined))
}

func (d *sessionWindows[T, K, A]) save(c *keyed.Call, open []storedSession[A]) error {
	if len(open) == 0 {
		c.Save(c.Key, keyed.Row{})
		return nil
	}
	return d.rows.save(c, c.Key, open, d.wakeTime(open[0].End))
}

func (d *sessionWindows[T, K, A]) close(_ context.Context, c *keyed.Call, row keyed.Row) (closed []Window[K, A], _ error) {
	partition, key, badKey := d.rows.split(c.Key)
	open, err := d.rows.Read(row)
	if err = errors.Join(err, badKey); err != nil {
		return nil, err
	}
	for ; len(open) > 0 && (c.Final || d.wakeTime(open[0].End) <= c.Now); open = open[1:] {
		if p := open[0]; p.Settled == nil || p.End > *p.Settled {
			closed = append(closed, Window[K, A]{Partition: partition, Key: key, Start: utc(p.Start), End: utc(p.End), Count: p.Count, Value: p.Value})
		}
	}
	return closed, d.save(c, open)
}
