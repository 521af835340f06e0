package kafkasink

import "time"

const reviewClaimsEvery = 50 * time.Millisecond

// An outage can outlast the group's session, and the source's partitions then go to
// other members. Writes still queued here would land after the new owner's, and leave
// their keys on an old record. So a session that holds one winds up, and the next
// leaves it out.

// claims sorts a session's writes by their context, which those of a partition share.
type claims map[<-chan struct{}]*claim

type claim struct{ sent, reported int }

func (cs claims) of(w *write) *claim {
	c := cs[w.unwanted]
	if c == nil {
		c = new(claim)
		cs[w.unwanted] = c
	}
	return c
}

// holdsUnwanted reports whether the client has a write whose context has ended.
func (s *session) holdsUnwanted() (holds bool) {
	s.producer.mu.Lock()
	defer s.producer.mu.Unlock()
	for unwanted, c := range s.claims {
		if c.reported == c.sent {
			delete(s.claims, unwanted)
		} else if isClosed(unwanted) {
			holds = true
		}
	}
	return holds
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
