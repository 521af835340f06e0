package deadletter

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/eddy/eddy/internal/browse"
	"github.com/eddy/eddy/kafka"
)

// A Filter selects the letters that meet all of its conditions. The zero value
// selects every pending letter.
type Filter struct {
	// States are the states to select. The default is [Pending] alone.
	States []State
	// At, unless empty, selects only these positions. One that holds no record is an error.
	At []Position
	// From leaves out earlier partitions, and earlier offsets of its own, without
	// reading them. It serves for paging.
	From Position

	// CauseID is a [Letter.CauseID].
	CauseID string
	// Group is the consumer group that failed.
	Group string
	// Key, unless nil, is the record's whole key.
	Key []byte
	// Headers must all be on the record. One with a nil Value matches by name alone.
	Headers []kafka.Header
	// Text is sought, in any case, in the key, the value, and the error's class and message.
	Text string
	// Since and Until bound the dead letter's timestamp. Until is exclusive.
	Since, Until time.Time

	_ struct{}
}

func (f Filter) wants(s State) bool {
	return slices.Contains(f.States, s) || len(f.States) == 0 && s == Pending
}

// matches applies the conditions other than state and position.
func (f Filter) matches(l Letter) bool {
	r := l.Record
	switch {
	case f.Group != "" && f.Group != l.Origin.Group,
		f.Key != nil && (r.Key == nil || !bytes.Equal(f.Key, r.Key)),
		!f.Since.IsZero() && r.Timestamp.Before(f.Since),
		!f.Until.IsZero() && !r.Timestamp.Before(f.Until),
		f.CauseID != "" && f.CauseID != l.CauseID():
		return false
	}
	for _, want := range f.Headers {
		if !slices.ContainsFunc(r.Headers, func(h kafka.Header) bool {
			return h.Key == want.Key && (want.Value == nil || bytes.Equal(h.Value, want.Value))
		}) {
			return false
		}
	}
	text := strings.ToLower(f.Text)
	has := func(s string) bool { return strings.Contains(strings.ToLower(s), text) }
	return text == "" || has(l.Message) || has(l.Class) || has(string(r.Key)) || has(string(r.Value))
}

// spans returns what must be read of a topic, in order.
func (f Filter) spans(name string, topic browse.Topic) ([]browse.Span, error) {
	all := topic.Spans
	if len(f.At) > 0 {
		all = nil
		for _, p := range slices.Compact(slices.SortedFunc(slices.Values(f.At), comparePositions)) {
			span, err := topic.At(name, p.Partition, p.Offset)
			if err != nil {
				return nil, err
			}
			all = append(all, span)
		}
	}
	var spans []browse.Span
	for _, s := range all {
		if s.Partition == f.From.Partition {
			s.From = max(s.From, f.From.Offset)
		}
		if s.Partition >= f.From.Partition && s.From < s.To {
			spans = append(spans, s)
		}
	}
	return spans, nil
}

func comparePositions(a, b Position) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}
