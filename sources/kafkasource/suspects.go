package kafkasource

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/crash"
)

// ErrCrashed is matched by the failure of a record that kills the process, as by os.Exit or a
// stack overflow. The record is not run again, and skips any retry topics.
var ErrCrashed = errors.New("the process died three times while this record ran alone, so it was not run again; the logs of those processes show why")

// A heldRecord is on its way into the pipeline while crashes are in question.
type heldRecord struct {
	assignment *assignment
	offset     int64
	record     kafka.Record
	// send dispatches it, to the failure handlers if err is set, and reports false if it left it in the log.
	send func(err error) (dispatched bool)

	key   uint64
	keyed bool
}

// sendWarily dispatches a record in its turn. A suspect, and what must not overtake it, first waits
// for another record to succeed.
func (d *dispatcher) sendWarily(r *heldRecord) {
	d.releaseHeld()
	if r.awaitsWitness() || d.followsHeld(r) {
		d.held = append(d.held, r)
	} else {
		d.sendInTurn(r)
	}
}

func (r *heldRecord) awaitsWitness() (awaits bool) {
	g := r.assignment.guard
	turns.change(func(now time.Time) { awaits = g.owned.Err() == nil && g.partition.AwaitsWitness(r.offset, now) })
	return awaits
}

// releaseHeld sends the records that were held back, once none of them waits any more.
func (d *dispatcher) releaseHeld() {
	if len(d.held) == 0 || d.held[0].awaitsWitness() {
		return
	}
	held := d.held
	d.held = nil
	for _, r := range held {
		d.sendWarily(r)
	}
}

func (d *dispatcher) followsHeld(r *heldRecord) bool {
	return slices.ContainsFunc(d.held, func(earlier *heldRecord) bool {
		if earlier.assignment != r.assignment {
			return false
		}
		// r's key first: that it can be worked out is a witness for the suspect's.
		return !d.findKey(r) || !d.findKey(earlier) || r.key != 0 && r.key == earlier.key
	})
}

// findKey reports false if there is no key by which r may overtake, or be overtaken.
func (d *dispatcher) findKey(r *heldRecord) bool {
	switch keys := r.assignment.keys; {
	case r.keyed || keys.overtaking == flow.InLogOrder:
	case keys.overtaking == flow.BySourceKey:
		r.key, r.keyed = keys.own(&r.record), true
	default:
		r.key, r.keyed = d.probe(r.assignment, r.offset, &r.record), true
	}
	return r.keyed
}

// probe works out the key of a KeyBy in the record's turn. A record that this has killed has none.
func (d *dispatcher) probe(a *assignment, offset int64, record *kafka.Record) (key uint64) {
	if a.guard.knows(offset, offsets.Blamed|offsets.Keyless) {
		return 0
	}
	leave := a.guard.enter(crash.Probe, offset)
	if leave == nil {
		return 0
	}
	defer leave()
	if key = keyByKey(d.out, record); key != 0 {
		turns.change(func(time.Time) { a.guard.pipeline.Keyed() })
	}
	return key
}

// canKey reports whether it is safe to work out the key of a record that is not to be run.
func (a *assignment) canKey(offset int64) bool {
	return !a.keys.derived() || a.guard.knows(offset, offsets.Blamed) && !a.guard.knows(offset, offsets.Keyless)
}

// lateKey returns the key in force of a record that was read again.
func (d *dispatcher) lateKey(a *assignment, offset int64, record *kafka.Record) uint64 {
	if a.keys.derived() && a.guard.wary() {
		return d.probe(a, offset, record)
	}
	return a.keys.inForce(d.out, record)
}

// markBlamed picks out the records that may be in a backlog, though their key cannot be worked
// out. It reports false if the partition is revoked, as other keys may then be missing too.
func (d *dispatcher) markBlamed(a *assignment, entries []ledger.LateEntry) bool {
	for i := range entries {
		e := &entries[i]
		e.Forced = e.Key == 0 && a.keys.derived() && a.guard.wary() && a.guard.knows(e.Offset, offsets.Blamed|offsets.Keyless) && !a.guard.knows(e.Offset, offsets.Sent)
	}
	return a.guard.owned.Err() == nil
}

// sendAgain dispatches a record of a backlog.
func (d *dispatcher) sendAgain(a *assignment, m flow.Message[kafka.Record]) {
	if !a.guard.wary() && len(d.held) == 0 {
		d.emit(a, &m, new(clientBytes))
		return
	}
	kept := m
	d.sendWarily(&heldRecord{assignment: a, offset: m.Position, record: m.Value, send: func(err error) bool {
		kept.Err = cmp.Or(err, kept.Err)
		d.emit(a, &kept, new(clientBytes))
		return true
	}})
}

// knows reports whether all those facts hold of a record.
func (g *guard) knows(offset int64, facts offsets.Suspicion) bool {
	turns.mu.Lock()
	defer turns.mu.Unlock()
	return g.partition.Known(offset)&facts == facts
}

func (d *dispatcher) sendInTurn(r *heldRecord) {
	g := r.assignment.guard
	if g.knows(r.offset, offsets.Struck) {
		d.findKey(r) // apart, so that the next owner knows whether it can
	}
	restore := d.hurryBatches(g)
	leave := g.enter(crash.Dispatch, r.offset)
	if restore(); leave == nil {
		r.assignment.pipeline.Revoke()
		r.send(context.Canceled) // which only abandons it
		return
	}
	defer leave()
	var err error
	if g.knows(r.offset, offsets.Blamed) {
		err = retry.Permanent(ErrCrashed)
		turns.change(func(time.Time) { g.partition.Send(r.offset) })
	}
	if !r.send(err) {
		g.settle(r.offset, flow.Outcome{})
	}
}

// hurryBatches has batches go on as they are while records run alone, or the next must wait for theirs.
func (d *dispatcher) hurryBatches(g *guard) (restore func()) {
	turns.mu.Lock()
	crowded := g.pipeline.Crowded()
	turns.mu.Unlock()
	if !crowded && g.isolating.Load() == 0 {
		return func() {}
	}
	tell := func(hurried bool) {
		g.hurried.Store(hurried)
		for _, a := range d.current.Load().assignments {
			a.tellStarved()
		}
	}
	tell(true)
	return func() { tell(false) }
}

// logSuspects tells what the notes of an owner that crashed say, and what follows.
func logSuspects(log *slog.Logger, id driver.TopicPartition, base int64, left, now offsets.Crashes) {
	log = log.With("partition", id.String(), "crashes", now.Count)
	for _, offset := range slices.Sorted(maps.Keys(left.Records)) {
		switch was := left.Records[offset]; {
		case was&offsets.Alone == 0, left.Pardons+now.Pardons > 0:
			continue
		case now.Records[offset]&offsets.Blamed != 0:
			log.Error("the process died three times while this record ran alone; it goes to the failure handlers", "suspect", offset)
		case now.Records[offset]&offsets.Evidence == offsets.Evidence:
			log.Warn("the process died again while this record ran alone; if it does so once more, the record goes to the failure handlers", "suspect", offset)
		case was&offsets.Counts != 0:
			log.Warn("the process died while this record ran alone; after three such crashes, the record goes to the failure handlers", "suspect", offset)
		default:
			log.Warn("the process died while this record ran alone, but no other had succeeded, so the build may be at fault; "+
				"if this goes on, mend the build or use eddy skip", "suspect", offset)
		}
		return
	}
	if now.Suspects > 0 {
		log.Warn("the partition's last owner crashed again; the suspects are its unfinished records between these offsets, which now run one at a time",
			"suspects_from", base, "suspects_to", now.Suspects-1)
	} else {
		log.Warn("the partition's last owner crashed or lost its session; the suspects are its unfinished records from this offset on, which now run a few at a time",
			"suspects_from", base)
	}
}
