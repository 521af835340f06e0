// Package turns makes partitions with a backlog take turns, when one fetch cannot hold
// records of them all.
//
// A broker fills a fetch in the order of the request, and a client whose queue keeps
// filling asks in the same order each time. Left alone, the first partitions would be read
// to their end before the others got a record. So after each turn in which one was passed
// over, those that took the turn rest, until none is passed over any more.
//
// Nothing here is safe for concurrent use.
package turns

import "time"

const (
	// fetchesPerTurn is a trade: a rest throws away up to one fetch.
	fetchesPerTurn = 4
	// A backlog is at least this part of a fetch. A seat without one is in no other's way.
	partsOfAFetch = 16
	// patience is how long seats rest for others that get nothing all the same.
	patience = 2 * time.Second
	// An open transaction or a broker that is down looks like being passed over. After
	// a rest in vain the next turn is this many times as long, so that it costs little.
	vainRestPenalty = 16
)

// A Rota decides which of one consumer's partitions rest.
type Rota struct {
	fetchBytes int
	seats      map[*Seat]struct{}
	left       int   // the bytes that remain of this turn
	latest     *Seat // of the last record, if one came since the last review
	// justified is when resting was last seen to be of use. It is zero while no seat rests.
	justified time.Time
}

// New returns a rota for a consumer that fetches that much at a time.
func New(fetchBytes int) *Rota {
	return &Rota{fetchBytes: fetchBytes, seats: map[*Seat]struct{}{}, left: fetchesPerTurn * fetchBytes}
}

// A Seat is one partition's place in a rota.
type Seat struct {
	rota    *Rota
	lag     func() int64
	resting bool

	// These are of the present turn.
	records, bytes int64
	absent         bool
}

// Open adds a seat. lag tells how many offsets of its partition are unread.
func (r *Rota) Open(lag func() int64) *Seat {
	s := &Seat{rota: r, lag: lag}
	r.seats[s] = struct{}{}
	return s
}

// Close removes the seat. It must not be used again.
func (s *Seat) Close() {
	delete(s.rota.seats, s)
	s.rota.latest = nil
}

// Take notes a record that was read.
func (s *Seat) Take(bytes int) {
	const framing = 8 // or empty records would never end a turn
	s.records++
	s.bytes += int64(bytes + framing)
	s.rota.left -= bytes + framing
	s.rota.latest = s
}

// NoteAbsent notes that the partition is paused, and so is not passed over in this turn.
func (s *Seat) NoteAbsent() { s.absent = true }

// Resting reports whether the partition should be paused for the others' sake.
func (s *Seat) Resting() bool { return s.resting }

func (s *Seat) present() bool { return !s.absent && !s.resting }

func (s *Seat) passedOver() bool { return s.present() && s.records == 0 && s.lag() > 0 }

func (s *Seat) drainsBacklog() bool {
	return s.records > 0 && s.lag()*(s.bytes/s.records) >= int64(s.rota.fetchBytes/partsOfAFetch)
}

func (s *Seat) wantsMore() bool { return s.passedOver() || s.present() && s.drainsBacklog() }

// Review sends seats to rest, or ends their rest. While any rests, call it often.
func (r *Rota) Review(now time.Time) {
	latest := r.latest
	r.latest = nil
	switch {
	case r.left <= 0 && r.any((*Seat).passedOver):
		r.rest(now)
	case r.left <= 0:
		r.wake()
	case r.justified.IsZero():
	case latest != nil && latest.drainsBacklog():
		r.justified = now
	case !r.any((*Seat).wantsMore):
		r.wake()
	case now.Sub(r.justified) >= patience:
		inVain := r.any((*Seat).passedOver)
		if r.wake(); inVain {
			r.left *= vainRestPenalty
		}
	}
}

func (r *Rota) any(holds func(*Seat) bool) bool {
	for s := range r.seats {
		if holds(s) {
			return true
		}
	}
	return false
}

func (r *Rota) rest(now time.Time) {
	for s := range r.seats {
		if s.drainsBacklog() {
			s.resting, r.justified = true, now
		}
	}
	r.beginTurn()
}

func (r *Rota) wake() {
	r.justified = time.Time{}
	for s := range r.seats {
		s.resting = false
	}
	r.beginTurn()
}

func (r *Rota) beginTurn() {
	r.left = fetchesPerTurn * r.fetchBytes
	for s := range r.seats {
		s.records, s.bytes, s.absent = 0, 0, false
	}
}
