package keyed

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/eddy/eddy/internal/statecache"
)

// A Store turns the states of one store into rows, and back. It never changes.
type Store[K comparable, S any] struct {
	Layout
	codec   *Codec[S]
	mistake error
}

// Settings are what a store's options have chosen.
type Settings struct {
	Partitioned bool
	Expiry      time.Duration
	// Codec is nil, or a *Codec of some type.
	Codec   any
	Mistake error
}

// A name has no dot, so that a topic's name tells the group from the store.
var (
	legalName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	illegal   = regexp.MustCompile(`[^a-zA-Z0-9_-]`)
)

// CheckName returns an error unless a store may have the name.
func CheckName(name string) error {
	if !legalName.MatchString(name) {
		return fmt.Errorf(`the store's name %.70q is not legal; use 1 to 64 of a-z, A-Z, 0-9, "_" and "-"`, name)
	}
	return nil
}

// NameFor returns the name of the store of an operator's step.
func NameFor(step string) string {
	if legalName.MatchString(step) {
		return step
	}
	return fmt.Sprintf("%.47s-%016x", illegal.ReplaceAllString(step, "_"), xxhash.Sum64String(step))
}

// NewStore keeps any mistake for [Store.Validate].
func NewStore[K comparable, S any](name string, settings Settings) Store[K, S] {
	keyType, badKey := describeKey[K]()
	s := Store[K, S]{Name: name, KeyType: keyType, Partitioned: settings.Partitioned, Expiry: settings.Expiry, NewBudget: statecache.NewBudget}
	var badState error
	switch codec := settings.Codec.(type) {
	case nil:
		s.codec = JSON[S]()
		if err := CheckJSON[S](); err != nil {
			badState = fmt.Errorf("its state would not come back whole: %w", err)
		}
	case *Codec[S]:
		s.codec = codec
	default:
		badState = fmt.Errorf("its state.Codec is for another type than %T", *new(S))
	}
	s.mistake = errors.Join(settings.Mistake, badKey, badState)
	return s
}

// Validate returns the mistakes made in describing the store. Only one without any may be used.
func (s *Store[K, S]) Validate() error {
	if s.mistake == nil && s.codec == nil {
		return errors.New("the store is the zero value; make it with state.New")
	}
	return s.mistake
}

// Read returns a row's state, which shares no memory with any other, or the zero S if it has none.
func (s *Store[K, S]) Read(row Row) (state S, err error) {
	if row.Value == nil {
		return state, nil
	}
	if state, err = s.codec.Decode(row.Value); err != nil {
		err = permanent("the key's stored state does not decode, and stays as it is; make its type read what was stored: %w", err)
	}
	return state, err
}

// Write returns a row that holds state, and has no timer.
func (s *Store[K, S]) Write(state S) (Row, error) {
	value, err := s.codec.Encode(state)
	if err != nil {
		return Row{}, permanent("the new state cannot be encoded: %w", err)
	}
	if value == nil {
		value = []byte{}
	}
	return Row{Value: value, Written: time.Now().UnixMilli()}, nil
}

// Open fills the cell for one call. Nothing that is done to it changes the row.
func (s *Store[K, S]) Open(c *Cell[K, S], key string, row Row) (err error) {
	if c.key, err = DecodeKey[K](key); err != nil {
		return err
	}
	c.row, c.exists = row, row.Value != nil
	c.state, err = s.Read(row)
	return err
}

// Close returns the row that a call has left, and whether that must be saved.
func (s *Store[K, S]) Close(c *Cell[K, S]) (_ Row, changed bool, _ error) {
	if !c.set {
		return c.row, c.changed, nil
	}
	row, err := s.Write(c.state)
	row.WakeAt = c.row.WakeAt
	return row, true, err
}

// A Cell is one key's state during one call. Package state documents its methods.
type Cell[K comparable, S any] struct {
	key   K
	state S
	// row lacks a state that was set.
	row                  Row
	exists, set, changed bool
}

// Key returns the key.
func (c *Cell[K, S]) Key() K { return c.key }

// Get returns the state, if there is one.
func (c *Cell[K, S]) Get() (S, bool) { return c.state, c.exists }

// Set replaces the state.
func (c *Cell[K, S]) Set(state S) { c.state, c.exists, c.set, c.changed = state, true, true, true }

// Delete removes the state and the timer.
func (c *Cell[K, S]) Delete() { *c = Cell[K, S]{key: c.key, changed: c.changed || !c.row.IsEmpty()} }

// WakeAt sets the timer.
func (c *Cell[K, S]) WakeAt(t time.Time) {
	at := WakeTime(t)
	c.changed, c.row.WakeAt = c.changed || at != c.row.WakeAt, at
}

// WakeTime returns a timer's time for a store without a clock. It rounds up, so that none fires early.
func WakeTime(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(1, t.Add(time.Millisecond-1).UnixMilli())
}
