package ledger

import (
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger/internal/staging"
)

// MaxTimers is how many of a partition's timers may have fired without being committed.
const MaxTimers = 4096

// ReadState gives an unsettled record of an exactly-once ledger its turn with a key of the
// partition's state. It will commit only with or after the key's earlier turns. If those have
// changed the key, it returns the changelog's value.
func (p *Partition) ReadState(offset int64, key string) (value []byte, changed bool) {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	return p.staging.Read(offset, key)
}

// WriteState stages the changelog records of the record whose turn it is with their keys. If the
// broker refused one before, it stages none and returns the error.
func (p *Partition) WriteState(offset int64, changes []link.Output) error {
	var room [2]*staging.Output
	outputs := room[:0]
	for i := range changes {
		outputs = append(outputs, staging.NewOutput(&changes[i]))
	}
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	p.ledger.staged++
	return p.staging.Write(offset, outputs, p.ledger.staged)
}

// Tick notes the partition's watermark for a store, once an unsettled record has reached that. The
// commit holds it as the mark of that name when the record, and those that ticked before, are committed.
func (p *Partition) Tick(offset int64, mark string, watermark int64) {
	p.ledger.post(event{partition: p, offset: offset, mark: mark, watermark: watermark})
}

// Touch has the next proposal hold the partition's commit, even if that is unchanged.
func (p *Partition) Touch() {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	p.renewed = false
	p.ledger.wake()
}

// BeginTimer reports whether a timer may fire. If so, it enters the pipeline as a record would
// whose offset is position, which is negative. Settle must follow.
func (p *Partition) BeginTimer(position int64) bool {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	if p.revoked || p.closed || !p.staging.BeginTimer(position, MaxTimers) {
		return false
	}
	p.begun.Add(1)
	p.ledger.wake()
	return true
}

// Committed returns the offset that the group is known to hold, or Unknown.
func (p *Partition) Committed() int64 {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	return p.committed.Offset
}
