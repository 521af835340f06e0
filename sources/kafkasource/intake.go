package kafkasource

import (
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/headers"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

// A pause throws away what the client has prefetched. So when a partition runs out of
// credit the poller lingers briefly, in case the pipeline is nearly keeping up.
// After lingering in vain it rests, so that stuck partitions cost the others little.
const (
	lingerLimit = 25 * time.Millisecond
	lingerRest  = 10 * lingerLimit
)

// An intake enters batches in the ledger, and queues their records for the dispatcher. It belongs to the poller.
type intake struct {
	life     *lifetime
	backfill *backfill
	queue    *queue
	// reportCut takes a part of the log that was cut off while the group was away.
	reportCut func(*assignment, *ledger.Cut)

	// owed is how many records the source had in the pipeline after the last batch.
	owed     int
	lingered time.Time
	// These are reused.
	entries []ledger.Entry
	keys    []flow.Key
}

// An admission says whether a partition may be fetched further.
type admission uint8

const (
	admitted admission = iota
	starved
	// elsewhere is for a backfill past its end, and for a partition that goes on beyond the batch.
	elsewhere
)

func (in *intake) admit(a *assignment, batch *driver.Batch, now time.Time) admission {
	records, next, result := batch.Records, batch.Next, admitted
	if n := in.backfill.countWithin(a, records); n < len(records) {
		records, next.Offset, result = records[:n], records[n].Offset, elsewhere
	}
	if a.atEnd = false; len(records) > 0 {
		a.pipeline.SetCaughtUp(false)
	}
	for entries, keys := in.describe(a, records, now); ; {
		got := a.ledger.Admit(ledger.Batch{Entries: entries, Next: next, LogEnd: batch.End})
		if got.Distrust != "" {
			in.life.log.Warn("ignoring the notes in the commit", "partition", a.id, "reason", got.Distrust)
			in.reportCut(a, got.Cut)
		}
		in.queue.add(a, records[:got.Entries], entries, keys, batch.Borrowed)
		in.owed = got.Owed
		if got.Exhausted && !in.linger(a) {
			a.ledger.Starve()
			return starved
		}
		if records, entries, keys = records[got.Entries:], entries[got.Entries:], keys[got.Entries:]; len(records) == 0 {
			if a.atEnd = batch.AtEnd; got.Skipped {
				return elsewhere
			}
			return result
		}
	}
}

// describe returns each record's entry, and the key that it starts with.
func (in *intake) describe(a *assignment, records []kafka.Record, now time.Time) ([]ledger.Entry, []flow.Key) {
	in.entries, in.keys = in.entries[:0], in.keys[:0]
	for i := range records {
		r := &records[i]
		e := ledger.Entry{
			Offset: r.Offset, Key: a.keys.own(r), Bytes: creditOf(r),
			Since: now, Skip: isForOthers(r, in.life.group),
		}
		if in.keys = append(in.keys, a.flowKey(e.Key)); a.keys.derived() {
			e.Key = 0 // the KeyBy will tell
		}
		if a.route.isRetry() {
			e.Since = now.Add(retryWait(*r, now, a.route.delay))
		}
		in.entries = append(in.entries, e)
	}
	return in.entries, in.keys
}

func creditOf(r *kafka.Record) int {
	const perHeader = 40 // or a record of many empty headers would be free
	return driver.Size(r) + perHeader*len(r.Headers)
}

// linger reports whether some credit came back at once.
func (in *intake) linger(a *assignment) bool {
	if a.route.isRetry() || time.Since(in.lingered) <= lingerRest {
		return false
	}
	select {
	case <-a.ledger.AwaitRoom():
		return true
	case <-time.After(lingerLimit):
		in.lingered = time.Now()
		return false
	}
}

// isForOthers reports whether a record was sent to its topic again for another group alone.
func isForOthers(r *kafka.Record, ours string) bool {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == headers.OnlyForGroup {
			group := string(h.Value)
			return group != "" && group != ours && !headers.MarkedElsewhere(r.Headers, group, r.Topic)
		}
	}
	return false
}
