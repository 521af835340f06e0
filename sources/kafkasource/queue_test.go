package kafkasource

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

func enqueue(q *queue, a *assignment, offset int64, value []byte, borrowed bool, e ledger.Entry) {
	q.add(a, []kafka.Record{{Offset: offset, Value: value}}, []ledger.Entry{e}, []flow.Key{flow.Key(offset)}, borrowed)
}

func drainQueue(q *queue) (all []arrival) {
	for p, _, _ := q.take(false); p != nil; p, _, _ = q.take(false) {
		for next := (arrival{}); p.take(&next); {
			all = append(all, next)
		}
		q.recycle(p)
	}
	return all
}

func TestTheQueueKeepsOrderAndOriginsOutliveTheirPages(t *testing.T) {
	q, kept, dropped := newQueue(), new(assignment), new(assignment)
	sizes := []int{0, 1, 200, pageSize / 2, 200, pageSize - 21, pageSize, 3 * pageSize}
	valueOf := func(offset int64) []byte {
		if offset%500 < int64(len(sizes)) {
			return bytes.Repeat([]byte{byte(offset)}, sizes[offset%500])
		}
		return fmt.Append(nil, offset)
	}
	var want []int64
	var got []arrival
	for offset := range int64(3000) {
		borrowed, skip := offset%3 == 0, offset%11 == 10
		enqueue(q, dropped, -offset, []byte("dropped"), !borrowed, ledger.Entry{})
		value := valueOf(offset)
		if enqueue(q, kept, offset, value, borrowed, ledger.Entry{Skip: skip}); borrowed {
			clear(value)
		}
		if !skip {
			want = append(want, offset)
		}
		if offset%1000 == 999 {
			q.drop(dropped)
			got = append(got, drainQueue(q)...)
		}
	}

	testkit.Equal(t, "arrivals", len(got), len(want))
	for i, a := range got {
		own := a.record()
		a.kept.own(&own)
		if a.assignment != kept || own.Offset != want[i] || a.key != flow.Key(want[i]) || !bytes.Equal(own.Value, valueOf(want[i])) {
			t.Fatalf("arrival %d is not the record at %d", i, want[i])
		}
		if clear(own.Value); !bytes.Equal(a.record().Value, valueOf(want[i])) {
			t.Fatalf("a step changed the origin at %d", want[i])
		}
	}
}

func TestARetryRecordWaitsWithBytesOfItsOwn(t *testing.T) {
	q, a, fetch := newQueue(), &assignment{route: route{delay: time.Hour}}, []byte("value")
	due := time.Now().Add(time.Hour)
	enqueue(q, a, 1, fetch, true, ledger.Entry{})
	enqueue(q, a, 2, nil, true, ledger.Entry{Since: due})
	enqueue(q, a, 3, nil, true, ledger.Entry{})
	clear(fetch)

	got := drainQueue(q)
	testkit.Equal(t, "arrivals", len(got), 1)
	testkit.Equal(t, "value", string(got[0].record().Value), "value")
	if _, again, _ := q.take(false); !again.Equal(due) {
		t.Errorf("it looks again at %v, want %v", again, due)
	}
}

func TestAQueueThatWasLongKeepsFewPages(t *testing.T) {
	q, a := newQueue(), new(assignment)
	for offset := range int64(3 * pagesAhead * burst) {
		enqueue(q, a, offset, nil, true, ledger.Entry{})
	}
	testkit.Equal(t, "pages", q.pages(), 3*pagesAhead)
	drainQueue(q)
	testkit.Equal(t, "spare pages", len(q.spares), pagesAhead)
}

func TestDroppedRecordsLeaveTheQueueWithoutTheDispatcher(t *testing.T) {
	q, kept, dropped := newQueue(), new(assignment), new(assignment)
	for offset := range int64(20 * burst) {
		if enqueue(q, dropped, offset, nil, true, ledger.Entry{}); offset%(2*burst) == 0 {
			enqueue(q, kept, offset, nil, true, ledger.Entry{})
		}
	}
	q.drop(dropped)
	testkit.Equal(t, "pages", q.pages(), 1)
	testkit.Equal(t, "arrivals", len(drainQueue(q)), 10)
}
