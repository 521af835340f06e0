// Package watermark works out how far event time has come for one partition of a store, from the
// clocks of the partitions before it. It does no I/O, and nothing here is safe for concurrent use.
package watermark

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/wire/stores"
)

// Merge returns the clocks of the inputs, in order, after the news. The watermark moves to the
// lowest bound, but no further than some partition reaches, and never back.
//
// An idle partition may have been written to since it said so, and with times of any age. So it
// lets the watermark go only as far as some partition had reached by then.
func (h *History) Merge(known stores.Clocks, news []stores.Clock, inputs []driver.TopicPartition) (merged stores.Clocks) {
	h.forget(known.Watermark)
	all := Latest(slices.Concat(known.Of, news))
	bound, reach, idleSince := int64(math.MaxInt64), int64(keyed.Never), int64(math.MaxInt64)
	for _, id := range inputs {
		c, heard := find(all, id)
		if heard {
			merged.Of = append(slices.Grow(merged.Of, len(inputs)-len(merged.Of)), c)
			h.add(point{c.At, c.Reach})
		}
		if bound, reach = min(bound, c.Bound), max(reach, c.Reach); c.Idle() {
			idleSince = min(idleSince, c.At)
		}
	}
	merged.Watermark = max(known.Watermark, min(bound, reach, h.reachAt(idleSince)))
	return merged
}

// Latest returns each partition's last clock, in order of partition.
func Latest(clocks []stores.Clock) (latest []stores.Clock) {
	latest = slices.Grow(latest, len(clocks))
	for _, c := range clocks {
		i, found := slices.BinarySearchFunc(latest, idOf(c), byID)
		if !found {
			latest = slices.Insert(latest, i, c)
			continue
		}
		// A new owner counts the idle time from zero.
		if before := latest[i]; before.Idle() && c.Idle() {
			c.Reach = max(c.Reach, Shift(before.Reach, time.Duration(c.At-before.At)*time.Millisecond))
		}
		latest[i] = c
	}
	return latest
}

// HeldBy returns the input that keeps the watermark where it is.
func HeldBy(known stores.Clocks, inputs []driver.TopicPartition) (heldBy driver.TopicPartition) {
	bound := int64(math.MaxInt64)
	for _, id := range inputs {
		if c, _ := find(known.Of, id); c.Bound < bound {
			bound, heldBy = c.Bound, id
		}
	}
	idleSince := int64(math.MaxInt64)
	for _, c := range known.Of {
		if bound > known.Watermark && c.Idle() && c.At < idleSince {
			idleSince, heldBy = c.At, idOf(c)
		}
	}
	return heldBy
}

func find(sorted []stores.Clock, id driver.TopicPartition) (_ stores.Clock, heard bool) {
	if i, found := slices.BinarySearchFunc(sorted, id, byID); found {
		return sorted[i], true
	}
	return stores.Clock{Bound: keyed.Never, Reach: keyed.Never}, false
}

func idOf(c stores.Clock) driver.TopicPartition {
	return driver.TopicPartition{Topic: c.Topic, Partition: c.Partition}
}

func byID(c stores.Clock, id driver.TopicPartition) int { return idOf(c).Compare(id) }

// AtTheEnd returns the watermark by which every timer that the inputs' elements can have set is due.
func AtTheEnd(known stores.Clocks, clock *keyed.Clock) int64 {
	if len(known.Of) == 0 {
		return known.Watermark
	}
	furthest := slices.MaxFunc(known.Of, func(a, b stores.Clock) int { return cmp.Compare(a.Reach, b.Reach) })
	return max(known.Watermark, Shift(furthest.Reach, clock.Lateness+clock.Reach))
}

// Shift adds d to a time, unless that is Never.
func Shift(t int64, d time.Duration) int64 {
	if t == keyed.Never {
		return t
	}
	return t + int64(d)
}

// A Quiet follows how long a source partition has had no element. It counts only time for which
// the cluster has shown that there was none to read, so neither lag nor an outage is idleness.
type Quiet struct {
	// since is zero until the cluster has answered, and again after it has failed to.
	since time.Time
	// end is the log's at asked, unless asked is zero.
	asked time.Time
	end   int64
}

// Interrupt notes an element, or a question that the cluster did not answer.
func (q *Quiet) Interrupt() { *q = Quiet{} }

// Observe takes the log's end as of a time, and the offset before which all is committed. If the
// partition is known to have been idle, it returns its clock for a watermark at its last element.
func (q *Quiet) Observe(asked time.Time, end, committed, watermark int64, clock *keyed.Clock) (idle stores.Clock, ok bool) {
	if q.since.IsZero() {
		q.since = asked
	}
	if q.asked.IsZero() || committed >= end {
		q.asked, q.end = asked, end
	}
	if committed < q.end {
		return idle, false
	}
	// A busy partition whose records all are filtered out has reached an earlier answer, at least.
	shown := q.asked
	if q.asked, q.end = asked, end; shown.Sub(q.since) < clock.IdleAfter {
		return idle, false
	}
	// The clock stays where it is if the partition's owner dies, so what is written later is not late.
	at := shown.Add(-clock.IdleAfter)
	return stores.Clock{
		Bound: max(watermark, at.Add(-clock.Lateness).UnixNano()),
		Reach: Shift(watermark, shown.Sub(q.since)),
		At:    at.UnixMilli(),
	}, true
}
