package operators

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/retry"
)

var earliestEventTime = time.Date(1900, time.January, 1, 0, 0, 0, 0, time.UTC)

// checkEventTime returns t in Unix nanoseconds. With an error, it returns the end of the scale that t is off.
func checkEventTime(t time.Time, origin any, maxAhead time.Duration) (int64, error) {
	now := time.Now()
	present, clock := presentFor(origin, now)
	switch {
	case t.Before(earliestEventTime):
		return never, fmt.Errorf("%w: %s is before 1900; check that the element has a time", ErrEventTime, t.UTC().Format(time.RFC3339))
	case t.After(present.Add(maxAhead)):
		remedy := "mend the producer's clock, or raise MaxAhead"
		if t.Year() > now.Year()+1000 {
			remedy = "check its unit: milliseconds need time.UnixMilli, not time.Unix"
		}
		return math.MaxInt64, fmt.Errorf("%w: %s is over %v ahead of %s, %s; %s",
			ErrEventTime, t.UTC().Format(time.RFC3339), maxAhead, clock, present.UTC().Format(time.RFC3339), remedy)
	}
	return t.UnixNano(), nil
}

// presentFor returns the time that an event must not be far ahead of, and its name. A
// record's timestamp gives the same verdict whenever it is read. One that is itself in the
// future comes from the same wrong clock as the event.
func presentFor(origin any, now time.Time) (_ time.Time, name string) {
	if at, ok := writtenAt(origin); ok && at.Before(now) {
		return at, "its record's timestamp"
	}
	return now, "this machine's clock"
}

func writtenAt(origin any) (at time.Time, ok bool) {
	if r, stamped := origin.(interface{ WrittenAt() time.Time }); stamped {
		at = r.WrittenAt()
	}
	return at, at.UnixMilli() > 0
}

func errLate(t, watermark int64, option string, lateness time.Duration) error {
	return fmt.Errorf("%w: its time is %s, and windows are closed through %s; raise %s, now %v", ErrLate,
		utc(t).Format(time.RFC3339Nano), utc(watermark).Format(time.RFC3339Nano), option, lateness)
}

// checkAtOwner returns an error if an element was late in its own partition, or is late for its store.
func checkAtOwner(c *keyed.Call, checkInTime func(t, watermark int64) error) error {
	if err := checkInTime(c.Time, c.Closed); err != nil {
		return retry.Permanent(err)
	}
	if err := checkInTime(c.Time, c.Now); err != nil {
		return retry.Permanent(fmt.Errorf("%w; it came through a retry topic, or after its partition was idle or had ended", err))
	}
	return nil
}

// eventWakeTime keeps a timer at the Unix epoch from meaning none. It fires a nanosecond later.
func eventWakeTime(t int64) int64 { return cmp.Or(t, 1) }

func utc(unixNano int64) time.Time { return time.Unix(0, unixNano).UTC() }

// rowAt names a key's row for the span of time that begins at start.
func rowAt(key string, start int64) string {
	var room [len(time.RFC3339Nano)]byte
	return key + "@" + string(utc(start).AppendFormat(room[:0], time.RFC3339Nano))
}

// startOfRow undoes [rowAt].
func startOfRow(row string) (int64, error) {
	start, err := time.Parse(time.RFC3339Nano, row[strings.LastIndexByte(row, '@')+1:])
	if err != nil {
		return 0, retry.Permanent(fmt.Errorf("a stored window's key does not end in its start: %w", err))
	}
	return start.UnixNano(), nil
}

func keyBeforeSuffix(row string) string { return row[:max(0, strings.LastIndexByte(row, '@'))] }
