package triage

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
)

// AllStates selects a letter whatever has become of it.
var AllStates = []deadletter.State{deadletter.Pending, deadletter.Replayed, deadletter.Discarded}

// A Query is a filter as it was typed. An empty field sets no condition.
type Query struct {
	Cause, Group, Key, Text, Since, Until, State string
	Headers                                      []string
}

// Narrows reports whether there is a condition other than the state.
func (q Query) Narrows() bool {
	return q.Cause+q.Group+q.Key+q.Text+q.Since+q.Until+strings.Join(q.Headers, "") != ""
}

var causeID = regexp.MustCompile(`^([0-9a-f]{10})?$`)

// Filter parses the query. Durations count back from now.
func (q Query) Filter(now time.Time) (f deadletter.Filter, err error) {
	f = deadletter.Filter{CauseID: q.Cause, Group: q.Group, Text: q.Text}
	if !causeID.MatchString(q.Cause) {
		return f, fmt.Errorf("%q is not the id of a cause; take one from the summary, or filter by text", q.Cause)
	}
	if q.Key != "" {
		f.Key = textOrHex(q.Key)
	}
	for _, header := range q.Headers {
		if name, value, hasValue := strings.Cut(header, "="); hasValue {
			f.Headers = append(f.Headers, kafka.Header{Key: name, Value: textOrHex(value)})
		} else if name != "" {
			f.Headers = append(f.Headers, kafka.Header{Key: name})
		}
	}
	if f.States, err = parseState(q.State); err != nil {
		return f, err
	}
	if f.Since, err = parseTime(q.Since, now); err != nil {
		return f, err
	}
	f.Until, err = parseTime(q.Until, now)
	return f, err
}

// textOrHex needs a prefix other than 0x, which real keys have.
func textOrHex(s string) []byte {
	if digits, ok := strings.CutPrefix(s, "hex:"); ok {
		if b, err := hex.DecodeString(strings.TrimPrefix(digits, "0x")); err == nil {
			return b
		}
	}
	return []byte(s)
}

func parseState(s string) ([]deadletter.State, error) {
	i := slices.IndexFunc(AllStates, func(state deadletter.State) bool { return state.String() == s })
	switch {
	case s == "":
		return nil, nil
	case s == "all":
		return AllStates, nil
	case i >= 0:
		return AllStates[i : i+1], nil
	default:
		return nil, fmt.Errorf("%q is not a state; use pending, replayed, discarded or all", s)
	}
}

func parseTime(s string, now time.Time) (time.Time, error) {
	if s = strings.TrimSpace(s); s == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(s); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 16); err == nil && strings.HasSuffix(s, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; use an age such as 90m or 7d, or a UTC time such as 2026-01-31T09:30", s)
}

// ParsePosition reads "2@42".
func ParsePosition(s string) (deadletter.Position, error) {
	before, after, _ := strings.Cut(s, "@")
	partition, errPartition := strconv.ParseUint(before, 10, 31)
	offset, errOffset := strconv.ParseUint(after, 10, 63)
	if errPartition != nil || errOffset != nil {
		return deadletter.Position{}, fmt.Errorf("%q is not a position; write PARTITION@OFFSET, such as 2@42", s)
	}
	return deadletter.Position{Partition: int32(partition), Offset: int64(offset)}, nil
}
