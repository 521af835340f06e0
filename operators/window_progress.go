package operators

import (
	"container/list"
	"sync"

	"github.com/gammazero/deque"

	"github.com/eddy/eddy/flow"
)

// mostUnsettled is how many results of a partition may await their outcome before
// its intake is held up. They use none of the source's credit.
const mostUnsettled = 4096

// An anchor pins the commit at the first record of some windows.
type anchor struct {
	moment
	refused refusals // before it
	pin     flow.Scope

	windows int
	lost    bool // one of them will not be settled
	place   *list.Element
}

// A closing is the windows that end together.
type closing struct {
	end       moment // the position is the first that is too late for them
	refused   refusals
	anchors   []*anchor
	unsettled int
	lost      bool
}

// progress follows one partition's windows from their first record to their
// outcome. It lets the commit pass a window only when all that end no later are
// settled, and the checkpoint says so.
//
// mu guards it and its anchors, because results settle on any goroutine, also
// after a revocation.
type progress struct {
	store    *checkpointStore // nil for processing time
	relieved func()

	mu        sync.Mutex
	saved     checkpoint
	anchors   list.List // of *anchor, by position
	closings  deque.Deque[*closing]
	pending   int // windows in closings
	congested bool
	lost      bool // a result was abandoned, so no later one counts as settled
}

func anchorAt(place *list.Element) *anchor {
	return place.Value.(*anchor) //nolint:errcheck // the list holds nothing else
}

// anchor returns an anchor for one more window, which begins with the scope's record.
func (p *progress) anchor(scope flow.Scope, at moment, refused refusals) *anchor {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.anchors.Back()
	for before != nil && anchorAt(before).position > at.position {
		before = before.Prev()
	}
	if before != nil && anchorAt(before).position == at.position {
		anchorAt(before).windows++
		return anchorAt(before)
	}
	a := &anchor{moment: at, refused: refused, pin: scope.Pin(nil), windows: 1}
	if before != nil {
		a.place = p.anchors.InsertAfter(a, before)
		return a
	}
	a.place = p.anchors.PushFront(a)
	if at.position < p.saved.from.position { // it was overtaken
		p.save()
	}
	return a
}

// drop takes a window from its anchor. Unless it is lost, an earlier anchor has it now.
func (p *progress) drop(a *anchor, lost bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.detach(a, lost) {
		a.unpin()
	}
}

// detach reports whether the window was the anchor's last. A lost anchor stays in
// the list, for the next owner must start from it.
func (p *progress) detach(a *anchor, lost bool) bool {
	a.lost = a.lost || lost
	if a.windows--; a.windows == 0 && !a.lost {
		p.anchors.Remove(a.place)
	}
	return a.windows == 0
}

func (a *anchor) unpin() {
	if a.lost {
		a.pin.Abandon()
	} else {
		a.pin.Release()
	}
}

// noteIdle records a move of the watermark that no record caused.
func (p *progress) noteIdle(m moment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.saved.idle = m
	p.save()
}

// close takes the windows that are about to be emitted, and reports whether too
// many are unsettled. If so, relieved is called when that has passed.
func (p *progress) close(c *closing) (congested bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closings.PushBack(c)
	p.pending += len(c.anchors)
	p.retire()
	p.congested = p.congested || p.pending > mostUnsettled
	return p.congested
}

func (p *progress) isCongested() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.congested
}

// settle takes the outcome of one of c's results.
func (p *progress) settle(c *closing, outcome flow.Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.unsettled--
	c.lost = c.lost || !outcome.Settled
	p.retire()
}

func (p *progress) retire() {
	for p.closings.Len() > 0 && p.closings.Front().unsettled == 0 {
		c := p.closings.PopFront()
		p.pending -= len(c.anchors)
		p.lost = p.lost || c.lost
		freed := c.anchors[:0]
		for _, a := range c.anchors {
			if p.detach(a, p.lost) {
				freed = append(freed, a)
			}
		}
		if !p.lost {
			if c.end.watermark > p.saved.settled.watermark {
				p.saved.settled = c.end
			}
			p.saved.from, p.saved.refused = moment{c.end.position, never}, c.refused // unless there is an anchor
			p.save()
		}
		for _, a := range freed {
			a.unpin()
		}
	}
	if p.congested && p.pending <= mostUnsettled/2 {
		p.congested = false
		p.relieved()
	}
}

func (p *progress) save() {
	if first := p.anchors.Front(); first != nil {
		p.saved.from, p.saved.refused = anchorAt(first).moment, anchorAt(first).refused
	}
	if p.store != nil {
		p.store.save(p.saved)
	}
}
