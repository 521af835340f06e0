package operators

import (
	"context"
	"errors"

	"github.com/eddy/eddy/internal/keyed"
)

// A storedWindow is an open tumbling or sliding window. The name of its row tells its start.
type storedWindow[A any] struct {
	Count int
	Value A
}

// fixedWindows give each window a row of its own, so that neither a backlog nor a result that waits
// slows its key's other windows.
type fixedWindows[T any, K comparable, A any] struct {
	durableWindows[T, K, A, storedWindow[A]]
}

func (d *fixedWindows[T, K, A]) add(c *keyed.Call, v T) error {
	first, last := d.shape.starts(c.Time)
	for start := first; start <= last; start += d.shape.slide {
		end := start + d.shape.size
		if end <= c.Settled {
			continue
		}
		row := rowAt(c.Key, start)
		open, _, err := d.rows.load(c, row)
		if err != nil {
			return err
		}
		if err := d.rows.save(c, row, storedWindow[A]{open.Count + 1, d.fold(open.Value, v)}, d.wakeTime(end)); err != nil {
			return err
		}
	}
	return nil
}

func (d *fixedWindows[T, K, A]) close(_ context.Context, c *keyed.Call, row keyed.Row) ([]Window[K, A], error) {
	partition, key, badKey := d.rows.split(keyBeforeSuffix(c.Key))
	start, badStart := startOfRow(c.Key)
	open, err := d.rows.Read(row)
	if err = errors.Join(err, badKey, badStart); err != nil {
		return nil, err
	}
	c.Save(c.Key, keyed.Row{})
	return []Window[K, A]{{Partition: partition, Key: key, Start: utc(start), End: utc(start + d.shape.size), Count: open.Count, Value: open.Value}}, nil
}
