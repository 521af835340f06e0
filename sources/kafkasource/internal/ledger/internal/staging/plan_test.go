package staging

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/testkit/property"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/tracker"
)

const (
	partitions = 2
	logEnd     = 30
)

type record struct{ Partition, Offset int }

// A world runs a pipeline whose outputs list the records that they were made from.
type world struct {
	t       *rapid.T
	limit   int
	keys    [partitions][]uint64
	commits [partitions]offsets.Notes
	visible []record

	buffers      [partitions]*Buffer
	read, staged []record
	seq          uint64
}

// assign starts a partition from its commit, as a rebalance, crash or rewind does.
func (w *world) assign(p int) {
	if w.buffers[p] != nil {
		w.buffers[p].Close()
	}
	here := func(r record) bool { return r.Partition == p }
	w.read, w.staged = slices.DeleteFunc(w.read, here), slices.DeleteFunc(w.staged, here)
	from := w.commits[p]
	w.buffers[p] = NewBuffer(tracker.New(from), from, nil)
}

func (w *world) fetch(p, count int) {
	records := w.buffers[p].tracker
	for ; count > 0 && records.Next() < logEnd; count-- {
		if offset := records.Next(); records.Track(offset, w.keys[p][offset], 1, time.Time{}) {
			w.read = append(w.read, record{p, int(offset)})
		}
	}
}

func (w *world) sameKey(a, b record) bool {
	key := w.keys[a.Partition][a.Offset]
	return a.Partition == b.Partition && key != 0 && key == w.keys[b.Partition][b.Offset]
}

// take removes the i'th record that was read, or the first with its key.
func (w *world) take(i int) record {
	r := w.read[i]
	i = slices.IndexFunc(w.read, func(other record) bool { return other == r || w.sameKey(r, other) })
	r = w.read[i]
	w.read = slices.Delete(w.read, i, i+1)
	return r
}

func (w *world) stage(recovery bool, members ...record) {
	value, err := json.Marshal(members)
	if err != nil {
		w.t.Fatal(err)
	}
	var refs []Ref
	for _, r := range members {
		refs = append(refs, Ref{w.buffers[r.Partition], int64(r.Offset)})
	}
	w.seq++
	Stage(NewOutput(&link.Output{Record: kafka.Record{Value: value}, Recovery: recovery}), w.seq, refs)
}

func (w *world) settle(i int) {
	r := w.staged[i]
	w.staged = slices.Delete(w.staged, i, i+1)
	w.buffers[r.Partition].Settle(int64(r.Offset), false)
}

func (w *world) commit() {
	release := Plan(w.buffers[:], w.limit)
	for _, o := range release.Outputs() {
		var members []record
		if err := json.Unmarshal(o.Record.Value, &members); err != nil {
			w.t.Fatal(err)
		}
		for _, r := range members {
			if slices.ContainsFunc(w.visible, func(v record) bool { return v == r || (w.sameKey(v, r) && v.Offset > r.Offset) }) {
				w.t.Fatalf("%v is repeated or out of order after %v", r, w.visible)
			}
			w.visible = append(w.visible, r)
		}
	}
	release.Committed()
	for p, s := range w.buffers {
		if s.Spoiled() {
			w.assign(p)
			continue
		}
		text, whole := release.Notes[p].Encode(w.limit)
		if !whole {
			w.t.Fatalf("%v does not fit in %d bytes", release.Notes[p], w.limit)
		}
		w.commits[p], _ = offsets.Decode(release.Notes[p].Base, text)
	}
}

func (w *world) step(t *rapid.T) {
	pick := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "pick") }
	switch action := pick(20); {
	case action < 4:
		w.fetch(pick(partitions), 1+pick(logEnd))
	case action < 9 && len(w.read) > 0:
		var batch []record
		for range min(1+pick(2)*pick(3), len(w.read)) {
			batch = append(batch, w.take(pick(len(w.read))))
		}
		w.stage(false, batch...)
		w.staged = append(w.staged, batch...)
	case action < 11 && len(w.read) > 0: // a failure after an output, and its dead letter
		r := w.take(pick(len(w.read)))
		w.stage(false, r)
		w.stage(true, r)
		w.buffers[r.Partition].Settle(int64(r.Offset), true)
	case action < 15 && len(w.staged) > 0:
		w.settle(pick(len(w.staged)))
	case action < 18:
		w.commit()
	case action == 18:
		Plan(w.buffers[:], w.limit) // an abort
	default:
		w.assign(pick(partitions))
	}
}

func (w *world) drain() {
	for p := range partitions {
		w.fetch(p, logEnd)
	}
	for len(w.read) > 0 {
		w.staged = append(w.staged, w.take(0))
		w.stage(false, w.staged[len(w.staged)-1])
	}
	for len(w.staged) > 0 {
		w.settle(0)
	}
	w.commit()
}

func TestEachRecordBecomesVisibleOnceAndInKeyOrder(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		w := &world{t: t, limit: rapid.SampledFrom([]int{slack + 12, slack + 16, slack + 24, 4096}).Draw(t, "limit")}
		for p := range partitions {
			w.keys[p] = rapid.SliceOfN(rapid.Uint64Range(0, 12), logEnd, logEnd).Draw(t, "keys")
			w.assign(p)
		}
		for range 150 {
			w.step(t)
		}
		w.drain()
		w.drain() // what a spoiled buffer had to read again
		if len(w.visible) != partitions*logEnd {
			t.Fatalf("only %d records are visible: %v", len(w.visible), w.visible)
		}
		for p, s := range w.buffers {
			if w.commits[p].Base != logEnd || s.Bytes() != 0 {
				t.Fatalf("partition %d is committed at %d, and holds %d bytes", p, w.commits[p].Base, s.Bytes())
			}
		}
	})
}

func TestARefusedOutputFailsItsStepOnTheNextReading(t *testing.T) {
	tooLarge := errors.New("too large")
	output := func(step string, size int) *Output {
		return NewOutput(&link.Output{Step: step, Record: kafka.Record{Value: make([]byte, size)}})
	}
	records := tracker.New(offsets.Notes{})
	records.Track(0, 0, 1, time.Time{})
	first := NewBuffer(records, offsets.Notes{}, nil)
	Stage(output("to", 100), 1, []Ref{{first, 0}})
	first.Settle(0, false)
	Plan([]*Buffer{first}, 4096).Outputs()[0].Refuse(tooLarge, true)
	if !first.Spoiled() {
		t.Fatal("the buffer can still be committed")
	}

	second := NewBuffer(tracker.New(offsets.Notes{}), offsets.Notes{}, first.Refusals())
	for _, c := range []struct {
		step   string
		size   int
		offset int64
		want   error
	}{{"to", 100, 0, tooLarge}, {"to", 99, 0, nil}, {"dead-letter", 100, 0, nil}, {"to", 100, 1, nil}} {
		if err := second.Refusal(c.offset, output(c.step, c.size)); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestACommittedRecordStaysNotedWhenAnEarlierOneTakesItsKey(t *testing.T) {
	const key = 7
	records := tracker.New(offsets.Notes{})
	records.Track(0, 0, 1, time.Time{})
	records.Track(1, key, 1, time.Time{})
	buffers := []*Buffer{NewBuffer(records, offsets.Notes{}, nil)}
	buffers[0].Settle(1, false)
	release := Plan(buffers, 4096)
	records.Alias(0, key) // while the transaction runs
	release.Committed()

	if got, want := Plan(buffers, 4096).Notes[0].Done, []offsets.Range{{From: 1, To: 2}}; !slices.Equal(got, want) {
		t.Errorf("the next commit notes %v, want %v", got, want)
	}
}

// Batches that span partitions wait in a queue. Were the partitions read again in
// turn, each would leave batches there that spoil the other's new buffer.
func TestOneRewindDoesNotSetOffAnEndlessSeries(t *testing.T) {
	const queued = 3
	var buffers [partitions]*Buffer
	assign := func(p int) { buffers[p] = NewBuffer(tracker.New(offsets.Notes{}), offsets.Notes{}, nil) }
	assign(0)
	assign(1)

	var queue [][]Ref
	rewinds := 0
	for turn := range 100 {
		var batch []Ref
		for _, s := range buffers {
			batch = append(batch, Ref{s, s.tracker.Next()})
			s.tracker.Track(s.tracker.Next(), 0, 1, time.Time{})
		}
		if queue = append(queue, batch); len(queue) > queued {
			Stage(NewOutput(new(link.Output)), uint64(turn), queue[0])
			for _, member := range queue[0] {
				member.Buffer.Settle(member.Offset, false)
			}
			queue = queue[1:]
		}
		Plan(buffers[:], 4096).Committed()
		for p, s := range buffers {
			if s.Spoiled() {
				assign(p)
				rewinds++
			}
		}
		if turn == 10 {
			buffers[0].Close()
			assign(0)
		}
	}
	if rewinds > partitions {
		t.Errorf("one lost partition caused %d rewinds", rewinds)
	}
}
