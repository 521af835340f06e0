package flowtest

import (
	"github.com/eddy/eddy/flow"
)

// A Partition is one log of a [Source]. Its records are numbered from 0, and
// each is its own origin.
type Partition[T any] struct {
	source *Source[T]
	name   string

	// The source's lock guards these.
	log   []flow.Message[T]
	owner *assignment
}

// Send adds one record for each value. An empty key means none. As in Kafka,
// equal keys in different partitions are different keys.
func (p *Partition[T]) Send(key string, values ...T) {
	for _, v := range values {
		p.add(key, v, nil)
	}
}

// Fail adds a record that cannot be read, and goes to the failure handlers with err.
func (p *Partition[T]) Fail(key string, value T, err error) { p.add(key, value, err) }

func (p *Partition[T]) add(key string, v T, err error) {
	m := flow.Message[T]{Value: v, Origin: v, Err: err}
	if key != "" {
		m.Key = flow.KeyOf([2]string{p.name, key})
	}
	p.source.play(action[T]{reads: true, do: func(out *flow.Emitter[T]) {
		p.source.mu.Lock()
		m.Position = int64(len(p.log))
		p.log = append(p.log, m)
		p.source.mu.Unlock()
		p.deliver(out)
	}})
}

// Revoke begins to take the partition away; see [flow.Partition.Revoke]. Records
// added from now on wait for Reassign or the next run.
func (p *Partition[T]) Revoke() { p.control(func(a *assignment) { a.partition.Revoke() }) }

// Close ends the grace that followed Revoke, and makes the final commit; see
// [flow.Partition.Close].
func (p *Partition[T]) Close() { p.control((*assignment).close) }

// Reassign closes the partition and hands it back, with its marks, to be read
// again from its commit.
func (p *Partition[T]) Reassign() {
	p.Close()
	p.source.play(action[T]{reads: true, do: p.assign})
}

// SetStarved calls [flow.Partition.SetStarved]. It holds back no record.
func (p *Partition[T]) SetStarved(unsettled int) {
	p.control(func(a *assignment) { a.partition.SetStarved(unsettled) })
}

// SetCaughtUp calls [flow.Partition.SetCaughtUp].
func (p *Partition[T]) SetCaughtUp(caughtUp bool) {
	p.control(func(a *assignment) { a.partition.SetCaughtUp(caughtUp) })
}

// Progress tells what has become of the records that were read since the
// partition was last assigned.
func (p *Partition[T]) Progress() Progress { return p.current().progress() }

func (p *Partition[T]) current() *assignment {
	p.source.mu.Lock()
	defer p.source.mu.Unlock()
	return p.owner
}

func (p *Partition[T]) control(do func(*assignment)) {
	p.source.play(action[T]{do: func(*flow.Emitter[T]) {
		if a := p.current(); a.partition != nil {
			do(a)
		}
	}})
}

func (p *Partition[T]) assign(out *flow.Emitter[T]) {
	last := p.Progress()
	a := newAssignment(last.Commit, last.Marks)
	a.partition = out.Partition(flow.Ledger{
		Name: p.name, Credited: !p.source.BackPressure, Marks: last.Marks, Settle: a.settle, Pin: a.pin,
	})
	p.source.mu.Lock()
	p.owner = a
	p.source.mu.Unlock()
	p.deliver(out)
}

// deliver sends the records that the owner has not seen.
func (p *Partition[T]) deliver(out *flow.Emitter[T]) {
	p.source.mu.Lock()
	a, log := p.owner, p.log
	p.source.mu.Unlock()
	for !a.partition.Revoked() {
		position, ok := a.advance(int64(len(log)))
		if !ok || !out.Send(a.partition, log[position]) {
			return
		}
	}
}
