package operators

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/keyed"
)

// A durableForm is how an operator runs after a source that keeps state: on rows, and not on memory.
type durableForm[T, U any] = keyed.Sealed[func() keyed.Program[T, U]]

type twoForms[T, U any] struct {
	flow.OperatorFunc[T, U]
	durableForm[T, U]
}

func withDurableForm[T, U any](inMemory flow.OperatorFunc[T, U], durable func() keyed.Program[T, U]) flow.Operator[T, U] {
	return twoForms[T, U]{inMemory, keyed.Seal(durable)}
}

// A grouping says which elements share a state of type S.
type grouping[T any, K comparable, S any] struct {
	keyed.Store[K, S]
	keyOf       func(T) K
	byPartition bool
}

func newGrouping[S, T any, K comparable](shape string, key func(T) K, limits bounds) grouping[T, K, S] {
	g := grouping[T, K, S]{keyed.NewStore[K, S]("", keyed.Settings{Expiry: limits.forgetAfter}), key, limits.byPartition}
	if g.Shape, g.Local = shape, g.byPartition; g.byPartition {
		g.Shape += " by partition"
	}
	return g
}

// newProgram lacks what is done at the owner of a key.
func (g *grouping[T, K, S]) newProgram[U any](mistakes ...error) keyed.Program[T, U] {
	return keyed.Program[T, U]{
		Layout: g.Layout, Mistake: errors.Join(append(mistakes, needFuncs(g.keyOf != nil), g.Validate())...), Route: g.route,
		Describe: func(key string, row keyed.Row) any { return Keyed[string, string]{Key: key, Value: string(row.Value)} },
	}
}

func (g *grouping[T, K, S]) route(at keyed.Reading, v T) (keyed.Routing, error) {
	key, err := keyed.EncodeKey(g.keyOf(v))
	if g.byPartition {
		var partition string
		// A record reads "orders[2]@42". One of a retry topic shows its first delivery.
		if position, ok := at.Origin.(fmt.Stringer); ok {
			partition, _, _ = strings.Cut(position.String(), "@")
		}
		key = partition + " " + key
	}
	return keyed.Routing{Key: key}, err
}

// split undoes route.
func (g *grouping[T, K, S]) split(stored string) (partition string, key K, err error) {
	if g.byPartition {
		partition, stored, _ = strings.Cut(stored, " ")
	}
	key, err = keyed.DecodeKey[K](stored)
	return partition, key, err
}

func (g *grouping[T, K, S]) load(c *keyed.Call, row string) (state S, exists bool, _ error) {
	stored, err := c.Load(row)
	if err != nil {
		return state, false, err
	}
	state, err = g.Read(stored)
	return state, stored.Value != nil, err
}

func (g *grouping[T, K, S]) save(c *keyed.Call, row string, state S, wakeAt int64) error {
	stored, err := g.Write(state)
	stored.WakeAt = wakeAt
	c.Save(row, stored)
	return err
}

func scanProgram[T any, K comparable, A any](key func(T) K, fold func(A, T) A, limits bounds, mistake error) keyed.Program[T, Keyed[K, A]] {
	g := newGrouping[A]("scan", key, limits)
	p := g.newProgram[Keyed[K, A]](mistake, needFuncs(fold != nil))
	p.Element = func(_ context.Context, c *keyed.Call, v T) ([]Keyed[K, A], error) {
		_, k, badKey := g.split(c.Key)
		last, _, err := g.load(c, c.Key)
		if err = errors.Join(err, badKey); err != nil {
			return nil, err
		}
		next := fold(last, v)
		return []Keyed[K, A]{{Key: k, Value: next}}, g.save(c, c.Key, next, 0)
	}
	return p
}

func distinctProgram[T any, K, V comparable](key func(T) K, value func(T) V, limits bounds, mistake error) keyed.Program[T, T] {
	g := newGrouping[V]("distinct", key, limits)
	p := g.newProgram[T](mistake, needFuncs(value != nil))
	p.Element = func(_ context.Context, c *keyed.Call, v T) (passed []T, _ error) {
		last, err := c.Load(c.Key)
		if err != nil {
			return nil, err
		}
		// As they are stored: a value need not equal its own copy, as a time or a pointer does not.
		current, err := g.Write(value(v))
		if !bytes.Equal(last.Value, current.Value) {
			passed = []T{v}
		}
		if passed != nil || g.Expiry > 0 {
			c.Save(c.Key, current)
		}
		return passed, err
	}
	return p
}

func skipProgram[T any](n int, mistake error) keyed.Program[T, T] {
	g := newGrouping[int]("skip", NoKey[T], bounds{})
	p := g.newProgram[T](mistake)
	p.Element = func(_ context.Context, c *keyed.Call, v T) ([]T, error) {
		skipped, _, err := g.load(c, c.Key)
		if err != nil || skipped >= n {
			return []T{v}, err
		}
		return nil, g.save(c, c.Key, skipped+1, 0)
	}
	return p
}

func foldProgram[T any, K comparable, A any](key func(T) K, first func(T) A, fold func(A, T) A, limits bounds, mistake error) keyed.Program[T, Keyed[K, A]] {
	const atTheEnd = 1 << 62
	g := newGrouping[A]("fold", key, limits)
	g.Flushes = true
	p := g.newProgram[Keyed[K, A]](mistake, needFuncs(fold != nil))
	p.Element = func(_ context.Context, c *keyed.Call, v T) ([]Keyed[K, A], error) {
		switch result, exists, err := g.load(c, c.Key); {
		case err != nil:
			return nil, err
		case exists:
			return nil, g.save(c, c.Key, fold(result, v), atTheEnd)
		}
		return nil, g.save(c, c.Key, first(v), atTheEnd)
	}
	p.Timer = func(_ context.Context, c *keyed.Call, row keyed.Row) ([]Keyed[K, A], error) {
		_, k, badKey := g.split(c.Key)
		result, err := g.Read(row)
		c.Save(c.Key, keyed.Row{})
		return []Keyed[K, A]{{Key: k, Value: result}}, errors.Join(err, badKey)
	}
	return p
}
