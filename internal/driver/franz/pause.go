package franz

import (
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
)

const (
	// alwaysKept is how many bytes a paused partition may keep, whatever the others do. Fetching
	// its last batch again costs a seek, which discards what all partitions have prefetched.
	alwaysKept = 2 * pollBytes
	// recordOverhead is about what a kept record takes beside its bytes.
	recordOverhead = 160
	// restRecords is how many records are taken from the client at a time, to be kept.
	restRecords = 256
)

// A tail is what a paused partition keeps: all that the client has handed out, from an offset on.
type tail struct {
	from    int64
	batches []driver.Batch
	bytes   int
}

func (f *fetcher) Pause(at map[driver.TopicPartition]driver.Position) {
	room := f.keptBytes
	for _, c := range f.cursors {
		room -= c.kept.bytes
	}
	if n := len(f.batches); n > 0 {
		id, end := f.batches[n-1].TopicPartition, f.batches[n-1].Next.Offset
		if position, pauses := at[id]; pauses && position.Offset != driver.Unknown && position.Offset <= end && !slices.Contains(f.withheld, id) {
			f.readRest(id, room-sizeOf(f.batches))
		}
	}
	for id, position := range at {
		if c := f.cursors[id]; c != nil && !c.paused {
			polled := f.batches
			if slices.Contains(f.resumed, id) {
				polled = nil
			}
			c.paused, c.kept = true, tailOf(id, position.Offset, polled, f.pending)
			if c.kept.bytes > max(room, 0)+alwaysKept {
				c.kept = tail{}
			}
			room -= c.kept.bytes
		}
	}
	paused := func(id driver.TopicPartition) bool { _, found := at[id]; return found }
	f.pending = slices.DeleteFunc(f.pending, func(b driver.Batch) bool { return paused(b.TopicPartition) })
	f.withheld = slices.DeleteFunc(f.withheld, paused)
	f.client.PauseFetchPartitions(byTopic(maps.Keys(at)))
}

// readRest makes pending what the client has left of the partition that it is handing out, which
// it would discard. A pipeline that is slower than its broker pauses in most fetches, and would
// fetch most records twice.
func (f *fetcher) readRest(id driver.TopicPartition, room int) {
	polled, records := f.batches, f.records // the caller may be going through them
	for more := true; more && room > 0; {
		f.batches, f.records = nil, nil
		rest := f.read(nil, restRecords) //nolint:staticcheck // That is how the client is told not to wait.
		for _, b := range rest {
			detach(b)
		}
		f.pending, room = append(f.pending, rest...), room-sizeOf(rest)
		more = len(rest) > 0 && rest[len(rest)-1].TopicPartition == id
	}
	f.batches, f.records = polled, records
}

// tailOf has no batches if offset is neither that of a record, nor where a batch ends.
func tailOf(id driver.TopicPartition, offset int64, polled, pending []driver.Batch) tail {
	t, reached := tail{from: offset}, false
	for i, b := range slices.Concat(polled, pending) {
		if b.TopicPartition != id {
			continue
		}
		if !reached {
			first := slices.IndexFunc(b.Records, func(r kafka.Record) bool { return r.Offset == offset })
			if reached = first >= 0 || b.Next.Offset == offset; first < 0 {
				continue
			}
			b.Records = b.Records[first:]
		}
		if i < len(polled) {
			b.Records = slices.Clone(b.Records)
			detach(b)
		}
		b.AtEnd = false // the log may grow during the pause
		t.batches = append(t.batches, b)
	}
	t.bytes = sizeOf(t.batches)
	return t
}

// detach keeps a batch from holding on to its whole fetch, as a pause can be long.
func detach(b driver.Batch) {
	if b.Borrowed {
		driver.CopyTogether(b.Records)
	}
}

func sizeOf(batches []driver.Batch) (size int) {
	for _, b := range batches {
		for i := range b.Records {
			size += driver.Size(&b.Records[i]) + recordOverhead
		}
	}
	return size
}

func (f *fetcher) Resume(from map[driver.TopicPartition]driver.Position) {
	f.pending = slices.DeleteFunc(f.pending, func(b driver.Batch) bool { _, resumed := from[b.TopicPartition]; return resumed })
	moved, fetched := map[driver.TopicPartition]driver.Position{}, maps.Clone(from)
	for id, position := range from {
		f.resumed = append(f.resumed, id)
		switch c := f.cursors[id]; {
		case c == nil || c.unsure:
			moved[id] = position
		case len(c.kept.batches) > 0 && c.kept.from == position.Offset:
			f.pending, f.withheld = append(f.pending, c.kept.batches...), append(f.withheld, id)
			delete(fetched, id)
			if f.cursors[id] = (&cursor{next: c.next, clamps: c.clamps, behind: c.behind}); c.behind {
				f.cursors[id].heard = time.Now() // records will follow, so a probe can wait
			}
		case c.next.Offset == position.Offset:
			f.cursors[id] = &cursor{next: c.next, clamps: c.clamps}
		default:
			moved[id] = position
		}
	}
	f.seek(moved)
	f.client.ResumeFetchPartitions(byTopic(maps.Keys(fetched)))
}

// fetchWithheld is for when nothing is pending.
func (f *fetcher) fetchWithheld() {
	if len(f.withheld) > 0 {
		f.client.ResumeFetchPartitions(byTopic(slices.Values(f.withheld)))
		f.withheld = f.withheld[:0]
	}
}
