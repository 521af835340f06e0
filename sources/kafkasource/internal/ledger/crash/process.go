package crash

import (
	"slices"
	"time"

	"github.com/eddy/eddy/internal/wire/offsets"
)

const (
	// windowSize is how many records a pipeline has under way in a search, beside those that rest.
	windowSize = 256
	// restTime without a call shows that a record waits, as for a retry, a gate or its key.
	restTime = 25 * time.Millisecond
	// longestTurn is when a record that keeps making calls must let others have a turn.
	longestTurn = time.Second
	// hungTime, for each crash so far, is how long a call may keep all others waiting.
	hungTime = 30 * time.Second
)

// A Ref names a record.
type Ref struct {
	Partition *Partition
	Offset    int64
}

// A Kind is a kind of call.
type Kind uint8

const (
	// Step is a later call for records that were dispatched.
	Step Kind = iota
	// Dispatch is a record's first call.
	Dispatch
	// Probe only works out a record's key.
	Probe
	// Nested is a call that may lie inside another, so it waits for no other's end.
	Nested
)

// A Call is one run of the user's code.
type Call struct {
	Kind Kind
	// Records has one for a Dispatch or a Probe.
	Records []Ref
	began   time.Time
}

// only returns the call's record, if it has just one.
func (c *Call) only() (Ref, bool) {
	if len(c.Records) == 0 || slices.ContainsFunc(c.Records, func(r Ref) bool { return r != c.Records[0] }) {
		return Ref{}, false
	}
	return c.Records[0], true
}

// A turn is the time in which one record is named, and no other runs.
type turn struct {
	Ref
	// first is true if it has dispatched the record.
	first, over bool
	// began is when its first call did, or zero.
	began time.Time
}

// A Process decides which calls may run, for all pipelines that share its fate. The zero value is ready.
type Process struct {
	partitions []*Partition
	waiting    []*Call
	running    map[*Call]struct{}
	turn       *turn
	// lastCall is when a call last ended, and lastSuspect when a record's first turn did.
	lastCall, lastSuspect time.Time
}

// Ask queues a call, until Advance returns it.
func (s *Process) Ask(c *Call) { s.waiting = append(s.waiting, c) }

// Leave notes that a call has returned, or waits no longer.
func (s *Process) Leave(c *Call, now time.Time) {
	if _, ran := s.running[c]; !ran {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *Call) bool { return other == c })
		return
	}
	delete(s.running, c)
	if s.lastCall = now; c.Kind == Probe && s.inTurn(c) {
		s.turn.over = true
	}
}

// Busy reports whether Advance must be called again soon, even if nothing else happens.
func (s *Process) Busy() bool {
	return len(s.waiting) > 0 || s.turn != nil || slices.ContainsFunc(s.partitions, (*Partition).renamed)
}

// Crowded reports whether the pipeline's next record must wait for others to settle.
func (l *Pipeline) Crowded() bool { return len(l.window) >= windowSize }

// Advance returns the calls that may begin now. It must follow every change.
func (s *Process) Advance(now time.Time) (begun []*Call) {
	for _, p := range s.partitions {
		p.review(now)
	}
	s.reviewTurn(now)
	// Calls begin in order, or a turn might never come. Only a record that has not run yet is passed by.
	blocked := false
	s.waiting = slices.DeleteFunc(s.waiting, func(c *Call) bool {
		r, single := c.only()
		switch {
		case s.inTurn(c):
		case c.Kind == Nested:
			s.endTurn()
		case blocked || s.turn != nil:
			return false
		case single && r.Partition.runsAlone(r.Offset):
			if blocked = true; !s.idle(r.Partition, now) {
				return false
			}
			s.turn = &turn{Ref: r}
		}
		if !s.clears(c, now) {
			blocked = blocked || c.Kind == Step
			return false
		}
		s.begin(c, now)
		begun = append(begun, c)
		return true
	})
	// The next turn's commit ends the last one too, if it comes soon.
	for _, p := range s.partitions {
		p.wanted = p.wanted || p.renamed() && (len(s.waiting) > 0 || now.Sub(s.lastCall) >= restTime)
	}
	return begun
}

func (s *Process) inTurn(c *Call) bool {
	r, single := c.only()
	return single && s.turn != nil && s.turn.Ref == r
}

// idle reports whether no call runs, but for those that seem to hang.
func (s *Process) idle(p *Partition, now time.Time) bool {
	for c := range s.running {
		if now.Sub(c.began) < hungTime*time.Duration(p.notes.Count) {
			return false
		}
	}
	return true
}

func (s *Process) reviewTurn(now time.Time) {
	t := s.turn
	if t == nil || !s.idle(t.Partition, now) {
		return
	}
	asks := slices.ContainsFunc(s.waiting, s.inTurn)
	rests := !asks && (t.began.IsZero() || now.Sub(s.lastCall) >= restTime)
	if t.over || rests || !t.began.IsZero() && now.Sub(t.began) >= longestTurn && asks {
		if s.endTurn(); t.first {
			s.lastSuspect = now
		}
	}
}

func (s *Process) endTurn() {
	if t := s.turn; t != nil {
		t.Partition.update(t.Offset, 0, offsets.Name)
		t.Partition.version++
		s.turn = nil
	}
}

// clears brings the notes in line with a call that is next, and reports whether the commits have them.
func (s *Process) clears(c *Call, now time.Time) bool {
	alone := s.inTurn(c)
	if alone && c.Kind != Nested {
		s.turn.name(c.Kind)
	}
	cleared := c.Kind != Dispatch && c.Kind != Probe || s.mayStart(c.Records[0], c.Kind, alone, now)
	return cleared && !slices.ContainsFunc(s.partitions, (*Partition).renamed)
}

func (t *turn) name(kind Kind) {
	p := t.Partition
	was, name := p.notes.Records[t.Offset], offsets.Alone
	// If the last crash counted against it, that witness serves again, as there may be no other.
	if p.pipeline.succeeded || kind == Probe && p.pipeline.keyed || was&offsets.Latest != 0 {
		name |= offsets.Counts
	}
	if kind == Probe {
		name |= offsets.Keyless
	}
	if was&offsets.Name != name {
		p.update(t.Offset, name, offsets.Name)
		p.version++
	}
}

// mayStart reports whether the commit covers a record that has not run yet, and the window has room for it.
func (s *Process) mayStart(r Ref, kind Kind, alone bool, now time.Time) bool {
	p, l := r.Partition, r.Partition.pipeline
	if !p.throttled() {
		if p.markBy.IsZero() {
			p.markBy = now.Add(markWait)
		}
		waits := p.notes.Running && !p.marked(now)
		p.wanted = p.wanted || waits
		return !waits
	}
	if r.Offset >= p.notes.Started {
		if p.notes.Started = r.Offset + lookahead; alone {
			p.notes.Started = r.Offset + 1
		}
	}
	if r.Offset >= p.stored.Started {
		p.wanted = true
		return false
	}
	if l.Crowded() && len(s.running) == 0 && now.Sub(s.lastCall) >= restTime {
		clear(l.window)
	}
	return alone || kind == Probe || !l.Crowded()
}

func (s *Process) begin(c *Call, now time.Time) {
	if s.running == nil {
		s.running = map[*Call]struct{}{}
	}
	c.began, s.running[c] = now, struct{}{}
	alone := s.inTurn(c)
	if alone && s.turn.began.IsZero() {
		s.turn.began = now
	}
	if c.Kind != Dispatch || !c.Records[0].Partition.throttled() {
		return
	}
	r := c.Records[0]
	l := r.Partition.pipeline
	if l.window == nil {
		l.window = map[Ref]struct{}{}
	}
	l.window[r] = struct{}{}
	if l.dispatched++; alone {
		s.turn.first = true
		r.Partition.ranAlone++
	}
}
