package kafkasource

import (
	"slices"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
)

// keys says by which key a record is kept in order, and so may be set aside. It does not change
// once reading has begun.
type keys struct {
	byPartition bool
	keying      flow.Keying
	// overtaking is the key by which a record may go before a suspect of a crash.
	overtaking flow.Keying
	// shuffles has those of the records in each store's shuffle.
	shuffles map[*store]*keys
}

func (k *keys) of(r route) *keys {
	if r.isShuffle() {
		return k.shuffles[r.store]
	}
	return k
}

func (k *keys) learn(out *flow.Emitter[kafka.Record], stores storeList) {
	k.shuffles = map[*store]*keys{}
	for _, s := range stores {
		// A timer that closes a key's rows must not overtake elements that are left in the log.
		if k.shuffles[s] = new(keys); !s.step.Flushes {
			k.shuffles[s].keying = s.step.Entry.Keying()
			k.shuffles[s].overtaking = s.step.Entry.Overtaking()
		}
	}
	if k.keying = out.Keying(); k.byPartition && k.keying == flow.BySourceKey {
		k.keying = flow.InLogOrder
	}
	k.overtaking = out.Overtaking()
}

func (k *keys) derived() bool { return k.keying == flow.ByKeyBy }

// own returns the hash of a record's own key, which is the same in every process. Zero means none.
func (k *keys) own(r *kafka.Record) uint64 {
	switch {
	case k.byPartition:
		return 1
	case r.Key == nil:
		return 0
	}
	return offsets.RecordKey(r.Key)
}

// inForce returns the hash of the key that stages go by, or zero. It may run the user's code, so
// only the dispatcher calls it.
func (k *keys) inForce(out *flow.Emitter[kafka.Record], r *kafka.Record) uint64 {
	if !k.derived() {
		return k.own(r)
	}
	return keyByKey(out, r)
}

func keyByKey(out *flow.Emitter[kafka.Record], r *kafka.Record) uint64 {
	own := *r // the user's code may change it
	own.Headers = slices.Clone(r.Headers)
	driver.CopyBytes(&own)
	if hash, ok := out.KeyOf(own); ok {
		return offsets.KeyOf(hash)
	}
	return 0
}

// fit reports whether the keys that some notes have set aside are of this kind.
func (k *keys) fit(notes offsets.Notes) bool {
	return len(notes.Backlogs) == 0 || k.keying != flow.InLogOrder && notes.Derived == k.derived()
}
