package operators

import (
	"math"
	"strconv"

	"github.com/eddy/eddy/flow"
)

// never is before every time and position.
const never = math.MinInt64

// A moment is where a partition's watermark stood just before the record at a
// position. Windows that end by the watermark are closed.
type moment struct{ position, watermark int64 }

// refusals bound the positions and times of the elements that were failed.
type refusals struct{ position, time int64 }

var (
	noMoment   = moment{never, never}
	noRefusals = refusals{never, never}
)

func (r refusals) mayInclude(position, t int64) bool { return position <= r.position && t <= r.time }

// A checkpoint is what event-time windows keep with the commit. With it, the next
// owner reads the log under the same watermark as the last did. It thus finds the
// same elements late and builds the same windows, and emits those not yet settled.
type checkpoint struct {
	// settled: all windows that end by its watermark are settled, and any record
	// from its position on is too late for them.
	settled moment
	// from is the first record of any other window.
	from moment
	// idle is the watermark's last move that no record caused. Earlier ones need
	// not be known: when it was made, all that they had made late was settled.
	idle moment
	// refused covers the failures before from, which may be unsettled.
	refused refusals
}

func newCheckpoint() checkpoint { return checkpoint{noMoment, noMoment, noMoment, noRefusals} }

// watermarkAt returns what the watermark had reached before the record at position.
func (c *checkpoint) watermarkAt(position int64) int64 {
	watermark := int64(never)
	for _, m := range [...]moment{c.settled, c.from, c.idle} {
		if m.position <= position {
			watermark = max(watermark, m.watermark)
		}
	}
	return watermark
}

// fields lists the numbers in their stored order.
func (c *checkpoint) fields() []*int64 {
	return []*int64{
		&c.settled.position, &c.settled.watermark, &c.from.position, &c.from.watermark,
		&c.idle.position, &c.idle.watermark, &c.refused.position, &c.refused.time,
	}
}

// A checkpointStore keeps a checkpoint in a partition's marks. Marks are set one
// at a time and may be read between, so it fills two slots in turn and then
// points to the full one. The format is in docs/windows.md.
type checkpointStore struct {
	partition *flow.Partition
	pointer   string
	slots     [2][]string
	current   int64
}

// openCheckpointStore also returns the checkpoint that was inherited, if any.
func openCheckpointStore(p *flow.Partition, step string) (*checkpointStore, checkpoint) {
	s := &checkpointStore{partition: p, pointer: step + ".w1"}
	inherited := newCheckpoint()
	for slot, letter := range [...]string{"a", "b"} {
		for i := range inherited.fields() {
			s.slots[slot] = append(s.slots[slot], s.pointer+letter+strconv.Itoa(i))
		}
	}
	marks := p.Marks()
	if slot, found := marks[s.pointer]; found && (slot == 0 || slot == 1) {
		s.current = slot
		for i, field := range inherited.fields() {
			if value, found := marks[s.slots[slot][i]]; found {
				*field = value
			}
		}
	}
	return s, inherited
}

func (s *checkpointStore) save(c checkpoint) {
	s.current = 1 - s.current
	for i, field := range c.fields() {
		s.partition.SetMark(s.slots[s.current][i], *field)
	}
	s.partition.SetMark(s.pointer, s.current)
}
