package console

import (
	"testing"
	"time"
)

func TestATimelineWidensAndLosesNoLetter(t *testing.T) {
	var times timeline
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for minute := range 48 * 60 {
		times.add(start.Add(time.Duration(minute)*time.Minute), minute%4 == 0)
	}
	times.add(time.Time{}, true)
	c := times.chart()
	if len(c.Bars) != 48 || c.Per != "hour" || c.Peak != 60 || !c.To.Equal(start.Add(48*time.Hour)) {
		t.Fatalf("%d bars per %s, with peak %d, to %v", len(c.Bars), c.Per, c.Peak, c.To)
	}
	for _, b := range c.Bars {
		if b.Height != 100 || b.PendingHeight != 25 {
			t.Errorf("the bar is %+v", b)
		}
	}
}
