package console

import (
	"fmt"
	"time"

	"github.com/eddy/eddy/cmd/eddy/internal/show"
)

const chartBars = 60

// Each width is a multiple of the one before, so that buckets merge exactly.
var barWidths = []struct {
	seconds int64
	name    string
}{
	{1, "second"}, {5, "5 seconds"}, {10, "10 seconds"}, {30, "30 seconds"},
	{60, "minute"}, {300, "5 minutes"}, {600, "10 minutes"}, {1800, "30 minutes"},
	{3600, "hour"}, {3 * 3600, "3 hours"}, {6 * 3600, "6 hours"}, {12 * 3600, "12 hours"},
	{86400, "day"}, {7 * 86400, "week"}, {28 * 86400, "4 weeks"}, {364 * 86400, "52 weeks"},
}

// A timeline counts letters over time in bounded memory, by widening its buckets.
type timeline struct {
	level       int
	first, last int64 // Unix seconds
	buckets     map[int64]bucket
}

type bucket struct{ pending, handled int }

func (t *timeline) add(at time.Time, pending bool) {
	const latest = chartBars * 364 * 86400 * 20 // a bound on the buckets of the widest level
	second := at.Unix()
	if second < 0 || second > latest {
		return
	}
	if t.buckets == nil {
		t.first, t.last, t.buckets = second, second, map[int64]bucket{}
	}
	t.first, t.last = min(t.first, second), max(t.last, second)
	for t.last/t.width()-t.first/t.width() >= chartBars && t.level < len(barWidths)-1 {
		narrow, width := t.buckets, t.width()
		t.level, t.buckets = t.level+1, map[int64]bucket{}
		for i, b := range narrow {
			t.merge(i*width, b)
		}
	}
	if pending {
		t.merge(second, bucket{pending: 1})
	} else {
		t.merge(second, bucket{handled: 1})
	}
}

func (t *timeline) width() int64 { return barWidths[t.level].seconds }

func (t *timeline) merge(second int64, b bucket) {
	sum := t.buckets[second/t.width()]
	t.buckets[second/t.width()] = bucket{sum.pending + b.pending, sum.handled + b.handled}
}

// A chart is drawn in a box that is chartBars wide and 100 high.
type chart struct {
	Bars     []bar
	Peak     int
	Per      string
	From, To time.Time
}

type bar struct {
	X                          int64
	Top, Height, PendingHeight float64
	Label                      string
}

func (t *timeline) chart() chart {
	left := t.last/t.width() - chartBars + 1
	c := chart{Per: barWidths[t.level].name, From: time.Unix(left*t.width(), 0), To: time.Unix((left+chartBars)*t.width(), 0)}
	for _, b := range t.buckets {
		c.Peak = max(c.Peak, b.pending+b.handled)
	}
	for x := range int64(chartBars) {
		b, ok := t.buckets[left+x]
		if !ok {
			continue
		}
		total := float64(b.pending + b.handled)
		height := max(100*total/float64(c.Peak), 2) // one letter must show
		c.Bars = append(c.Bars, bar{
			X: x, Top: 100 - height, Height: height, PendingHeight: height * float64(b.pending) / total,
			Label: fmt.Sprintf("%s: %s pending, %s handled", show.Time(time.Unix((left+x)*t.width(), 0)), show.Number(b.pending), show.Number(b.handled)),
		})
	}
	return c
}
