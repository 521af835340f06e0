package staging

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/testkit/property"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/tracker"
)

// A keeping runs a step whose state lists the records and timers that have changed it. Its records
// have no key of their own, so nothing but their turns keeps their commits in order.
type keeping struct {
	t       *rapid.T
	commit  offsets.Notes
	stored  map[string]string
	applied map[int64]string // the key of each committed change
	// seen holds the state that each committed call was given.
	seen map[int64]string

	buffer         *Buffer
	read, called   []int64
	keys, saw      map[int64]string
	writers        map[int64]bool
	seq, lastTimer int64
}

func mark(position int64) string { return string(rune(0x4000 + position)) }

func (w *keeping) crash(*rapid.T) {
	w.buffer, w.read, w.called = NewBuffer(tracker.New(w.commit), w.commit, nil), nil, nil
}

func (w *keeping) fetch(*rapid.T) {
	if offset := w.buffer.tracker.Next(); w.buffer.tracker.Track(offset, 0, 1, time.Time{}) {
		w.read = append(w.read, offset)
	}
}

func (w *keeping) wake(*rapid.T) {
	if w.lastTimer--; w.buffer.BeginTimer(w.lastTimer, 3) {
		w.read = append(w.read, w.lastTimer)
	}
}

func takeAny(t *rapid.T, from *[]int64) int64 {
	if len(*from) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
	taken := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return taken
}

func (w *keeping) call(t *rapid.T) {
	position, key := takeAny(t, &w.read), rapid.SampledFrom([]string{"", "a"}).Draw(t, "key")
	state := w.stored[key]
	if value, changed := w.buffer.Read(position, key); changed {
		state = string(value)
	}
	w.keys[position], w.saw[position], w.writers[position] = key, state, rapid.Bool().Draw(t, "writes")
	if w.seq++; w.writers[position] {
		change := link.Output{Record: kafka.Record{Key: []byte(key), Value: []byte(state + mark(position))}}
		if err := w.buffer.Write(position, []*Output{NewOutput(&change)}, uint64(w.seq)); err != nil {
			t.Fatal(err)
		}
	}
	w.called = append(w.called, position)
}

func (w *keeping) settle(t *rapid.T) {
	w.buffer.Settle(takeAny(t, &w.called), rapid.Bool().Draw(t, "failed"))
}

func (w *keeping) transact(t *rapid.T) {
	release := Plan([]*Buffer{w.buffer}, offsets.DefaultLimit)
	if rapid.Bool().Draw(t, "aborts") {
		return
	}
	written := map[string]bool{}
	for _, o := range release.Outputs() {
		key := string(o.Record.Key)
		if written[key] || !release.Changes[0] {
			t.Fatalf("key %q is written twice, or without the partition's commit", key)
		}
		w.stored[key], written[key] = string(o.Record.Value), true
	}
	for _, ready := range w.buffer.ready {
		if position := ready.offset; ready.chosen {
			if _, again := w.seen[position]; again {
				t.Fatalf("%d is committed twice", position)
			}
			if w.seen[position] = w.saw[position]; !strings.HasPrefix(w.stored[w.keys[position]], w.saw[position]) {
				t.Fatalf("%d is committed, but not the state that it saw", position)
			}
			if w.writers[position] {
				w.applied[position] = w.keys[position]
			}
		}
	}
	w.commit = release.Notes[0]
	release.Committed()
}

func (w *keeping) check(t *rapid.T) {
	for _, key := range []string{"", "a"} {
		var want []rune
		for _, position := range slices.Sorted(maps.Keys(w.applied)) {
			if w.applied[position] == key {
				want = append(want, []rune(mark(position))...)
			}
		}
		if got := slices.Sorted(slices.Values([]rune(w.stored[key]))); !slices.Equal(got, want) {
			t.Fatalf("key %q holds the changes %v, and those committed are %v", key, got, want)
		}
	}
	if b := w.buffer; len(w.read)+len(w.called)+len(b.ready) == 0 && len(b.turns)+len(b.last)+len(b.timers)+b.bytes > 0 {
		t.Fatalf("all is committed, and the buffer still holds %+v", b.uncommitted)
	}
}

func TestStoredStateIsThatOfTheCommittedCallsAlone(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		w := &keeping{
			t: t, stored: map[string]string{}, applied: map[int64]string{}, seen: map[int64]string{},
			keys: map[int64]string{}, saw: map[int64]string{}, writers: map[int64]bool{}, lastTimer: -10,
		}
		w.crash(t)
		step := func(t *rapid.T) {
			w.fetch(t)
			w.call(t)
		}
		t.Repeat(map[string]func(*rapid.T){
			"crash": w.crash, "fetch": w.fetch, "wake": w.wake, "call": w.call, "step": step, "step again": step,
			"settle": w.settle, "settle again": w.settle, "transact": w.transact, "transact again": w.transact, "": w.check,
		})
	})
}
