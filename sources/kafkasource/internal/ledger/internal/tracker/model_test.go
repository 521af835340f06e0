package tracker

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/eddy/eddy/internal/testkit/property"
	"github.com/eddy/eddy/internal/wire/offsets"
)

type record struct {
	offset  int64
	keys    []uint64
	settled bool
}

// A model is a partition and its owners, with every record remembered.
type model struct {
	tracker *Tracker
	log     []record // as written: one key at most, and none settled
	read    []record // by this owner
	cursor  int      // in log
	skip    map[int64]bool
	pins    []int64
	// finished holds the offsets that any owner has settled.
	finished map[int64]bool
}

func (m *model) readOne(t *rapid.T) {
	if m.cursor == len(m.log) {
		r := record{offset: rapid.SampledFrom([]int64{0, 0, 0, 1, 1 << 33}).Draw(t, "gap")}
		if m.cursor > 0 {
			r.offset += m.log[m.cursor-1].offset + 1
		}
		if key := rapid.Uint64Range(0, 12).Draw(t, "key"); key != 0 {
			r.keys = []uint64{key}
		}
		m.log = append(m.log, r)
	}
	r := m.log[m.cursor]
	m.cursor++
	wanted := m.tracker.Track(r.offset, append(slices.Clone(r.keys), 0)[0], 3, time.Time{})
	if wanted == m.skip[r.offset] {
		t.Fatalf("offset %d: wanted is %t", r.offset, wanted)
	}
	if wanted {
		m.read = append(m.read, r)
	}
}

func (m *model) anyUnsettled(t *rapid.T) *record {
	var open []*record
	for i := range m.read {
		if !m.read[i].settled {
			open = append(open, &m.read[i])
		}
	}
	if len(open) == 0 {
		t.Skip()
	}
	return open[rapid.IntRange(0, len(open)-1).Draw(t, "record")]
}

func (m *model) settle(r *record) {
	r.settled, m.finished[r.offset] = true, true
	m.tracker.Settle(r.offset)
}

// owed returns the records that this owner has read and the next must read again.
func (m *model) owed() map[int64]bool {
	owed, open := map[int64]bool{}, map[uint64]bool{}
	for _, r := range m.read {
		if !r.settled || slices.ContainsFunc(r.keys, func(key uint64) bool { return open[key] }) {
			owed[r.offset] = true
			for _, key := range r.keys {
				open[key] = true
			}
		}
	}
	return owed
}

func covers(n offsets.Notes, offset int64) bool {
	return offset < n.Base || slices.ContainsFunc(n.Done, func(r offsets.Range) bool { return r.From <= offset && offset < r.To })
}

// check looks at a clone, so that it does not sweep for the tracker.
func (m *model) check(t *rapid.T) {
	clone, release := m.tracker.Clone()
	defer release()
	owed := m.owed()
	notes := clone.Notes()
	for i, r := range m.log {
		want := m.skip[r.offset] || (i < m.cursor && !owed[r.offset])
		if len(m.pins) > 0 && r.offset >= slices.Min(m.pins) {
			want = false
		}
		if got := covers(notes, r.offset); got != want || (got && !m.finished[r.offset]) {
			t.Fatalf("offset %d is covered by %v: %t, want %t; finished: %t", r.offset, notes, got, want, m.finished[r.offset])
		}
	}

	unsettled := len(slices.DeleteFunc(slices.Clone(m.read), func(r record) bool { return r.settled }))
	if records, bytes := clone.Load(); records != len(owed) || bytes != 3*unsettled || clone.Unsettled() != unsettled {
		t.Fatalf("the load is %d records and %d bytes, with %d owed and %d unsettled", records, bytes, len(owed), unsettled)
	}
	if records, _ := m.tracker.Load(); len(m.tracker.held) > 2*records+64 {
		t.Fatalf("%d entries are kept on the credit of %d records", len(m.tracker.held), records)
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(m.tracker.aliases)), func(offset int64) bool { return !m.tracker.Holds(offset) }) {
		t.Fatal("an alias outlived its record")
	}
}

// handOver commits, and starts the next owner from that commit.
func (m *model) handOver(t *rapid.T) {
	notes := m.tracker.Notes()
	metadata, _ := notes.Encode(rapid.SampledFrom([]int{offsets.DefaultLimit, 48, 0}).Draw(t, "limit"))
	from, err := offsets.Decode(notes.Base, metadata)
	if err != nil {
		t.Fatal(err)
	}
	m.tracker, m.read, m.pins, m.cursor, m.skip = New(from), nil, nil, 0, map[int64]bool{}
	repeated := map[uint64]bool{}
	for i, r := range m.log {
		if r.offset < from.Base {
			m.cursor = i + 1
		}
		m.skip[r.offset] = covers(from, r.offset)
		for _, key := range r.keys {
			if m.skip[r.offset] && repeated[key] {
				t.Fatalf("key %d would end on a record older than offset %d", key, r.offset)
			}
			repeated[key] = !m.skip[r.offset]
		}
	}
}

func TestTheTrackerAgreesWithAModel(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		m := &model{tracker: New(offsets.Notes{Base: offsets.Unknown}), finished: map[int64]bool{}}
		t.Repeat(map[string]func(*rapid.T){
			"": m.check,
			"read": func(t *rapid.T) {
				for range rapid.IntRange(1, 20).Draw(t, "records") {
					m.readOne(t)
				}
			},
			"read and finish": func(t *rapid.T) {
				before := len(m.read)
				for range rapid.SampledFrom([]int{3, 90}).Draw(t, "records") {
					m.readOne(t)
				}
				for i := before; i < len(m.read); i++ {
					m.settle(&m.read[i])
				}
			},
			"settle": func(t *rapid.T) { m.settle(m.anyUnsettled(t)) },
			"rekey": func(t *rapid.T) {
				// A record that got its key after later ones had settled came after them under that key.
				r, key := m.anyUnsettled(t), rapid.Uint64Range(100, 102).Draw(t, "key")
				if slices.ContainsFunc(m.read, func(later record) bool { return later.offset > r.offset && later.settled }) {
					t.Skip()
				}
				r.keys = append(slices.Clone(r.keys), key)
				m.tracker.Alias(r.offset, key)
			},
			"pin": func(t *rapid.T) {
				offset := m.anyUnsettled(t).offset
				m.pins = append(m.pins, offset)
				m.tracker.Pin(offset)
			},
			"unpin": func(t *rapid.T) {
				if len(m.pins) == 0 {
					t.Skip()
				}
				m.tracker.Unpin(m.pins[0])
				m.pins = m.pins[1:]
			},
			"commit":    func(*rapid.T) { m.tracker.Notes() },
			"hand over": m.handOver,
		})
	})
}
