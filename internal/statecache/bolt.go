package statecache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"go.etcd.io/bbolt"
)

// A transaction keeps each page that it changes in memory, so it ends after this many rows or bytes.
const batchRows, batchBytes = 256, 1 << 20

var (
	// rowBucket maps a byte and the shortened key, as bbolt takes no empty one, to the due time and the value.
	rowBucket = []byte("rows")
	// timerBucket maps a position to its key, or to nothing if the position holds it whole.
	timerBucket = []byte("timers")
)

type boltDisk struct {
	db     *bbolt.DB
	mapped *mappings
	// name is that of a file which could not be removed while open, as on Windows.
	name   string
	stored size
}

func openBolt(dir string, mapped *mappings) (disk, error) {
	file, err := os.CreateTemp(dir, "eddy-state-*")
	if err != nil {
		return nil, err
	}
	d := &boltDisk{mapped: mapped}
	if os.Remove(file.Name()) != nil {
		d.name = file.Name()
	}
	d.db, err = bbolt.Open(file.Name(), 0, &bbolt.Options{
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
		NoSync:   true, NoGrowSync: true, NoFreelistSync: true, NoStatistics: true,
		FreelistType: bbolt.FreelistMapType,
	})
	if err == nil {
		err = d.db.Update(func(tx *bbolt.Tx) error {
			_, rowsErr := tx.CreateBucket(rowBucket)
			_, timersErr := tx.CreateBucket(timerBucket)
			return errors.Join(rowsErr, timersErr)
		})
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func rowKey(key string) []byte { return append([]byte{0}, shorten(key)...) }

func (d *boltDisk) get(key string) (value []byte, err error) {
	err = d.db.View(func(tx *bbolt.Tx) error {
		if stored := tx.Bucket(rowBucket).Get(rowKey(key)); stored != nil {
			value = slices.Clip(bytes.Clone(stored[dueBytes:]))
		}
		return nil
	})
	d.mapped.touch(d.db, 1, len(value))
	return value, err
}

func (d *boltDisk) write(entries []entry) (n int, err error) {
	moved := 0
	err = d.db.Update(func(tx *bbolt.Tx) error {
		rows, timers := tx.Bucket(rowBucket), tx.Bucket(timerBucket)
		for ; n < len(entries) && moved < batchBytes; n++ {
			e := entries[n]
			name := rowKey(e.key)
			old := rows.Get(name)
			if err := d.replace(rows, timers, name, old, e); err != nil {
				return err
			}
			moved += len(old) + len(e.key) + len(e.value)
		}
		return nil
	})
	d.mapped.touch(d.db, n, moved)
	return n, err
}

func (d *boltDisk) replace(rows, timers *bbolt.Bucket, name, old []byte, e entry) error {
	if old != nil {
		d.stored.add(-1, e.key, old[dueBytes:])
		if due := int64(binary.BigEndian.Uint64(old)); due != 0 {
			if err := timers.Delete(positionOf(due, e.key).encode()); err != nil {
				return err
			}
		}
	}
	if e.value == nil {
		return rows.Delete(name)
	}
	d.stored.add(1, e.key, e.value)
	if e.due != 0 {
		var whole []byte
		if len(e.key) >= longKey {
			whole = []byte(e.key)
		}
		if err := timers.Put(positionOf(e.due, e.key).encode(), whole); err != nil {
			return err
		}
	}
	stored := binary.BigEndian.AppendUint64(make([]byte, 0, dueBytes+len(e.value)), uint64(e.due))
	return rows.Put(name, append(stored, e.value...))
}

func (d *boltDisk) timers(from, until position, n int) (page []timer, err error) {
	read, end := 0, until.encode()
	err = d.db.View(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(timerBucket).Cursor()
		for at, key := cursor.Seek(from.encode()); at != nil && bytes.Compare(at, end) < 0 && len(page) < n; at, key = cursor.Next() {
			if len(key) == 0 {
				key = at[dueBytes:]
			}
			page = append(page, timer{decodePosition(at), string(key)})
			read += len(key)
		}
		return nil
	})
	d.mapped.touch(d.db, 1+len(page)/16, read) // neighbours share pages
	return page, err
}

func (d *boltDisk) dropTimers(timers []timer) error {
	return d.db.Update(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(timerBucket)
		for _, t := range timers {
			if err := bucket.Delete(t.at.encode()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *boltDisk) size() size { return d.stored }

func (d *boltDisk) close() (err error) {
	if d.db != nil {
		err = d.db.Close()
	}
	if d.name != "" {
		err = errors.Join(err, os.Remove(d.name))
	}
	return err
}
