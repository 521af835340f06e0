package statecache

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/eddy/eddy/internal/testkit"
)

func newCache(t *testing.T, b *Budget) *Cache {
	t.Helper()
	c := b.NewCache()
	t.Cleanup(func() { _ = c.Close() })
	return c
}

type model map[string]row

func (m model) checkKey(t *testing.T, c *Cache, key string) {
	t.Helper()
	want, exists := m[key]
	if got, found, err := c.Get(key); err != nil || found != exists || !bytes.Equal(got, want.value) {
		t.Fatalf("%.20q is %.20q, %v, %v; want %.20q, %v", key, got, found, err, want.value, exists)
	}
}

func (m model) checkDue(t *testing.T, c *Cache, through int64, limit int) {
	t.Helper()
	want := slices.DeleteFunc(slices.Collect(maps.Keys(m)), func(key string) bool { return m[key].due == 0 || m[key].due > through })
	slices.SortFunc(want, func(a, b string) int {
		if m[a].due != m[b].due {
			return cmp.Compare(m[a].due, m[b].due)
		}
		return cmp.Compare(shorten(a), shorten(b))
	})
	want = want[:min(limit, len(want))]
	if got, err := c.Due(through, limit); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%d due by %d: got %.20q, %v; want %.20q", limit, through, got, err, want)
	}
}

func (m model) size() (s size) {
	for key, r := range m {
		s.keys++
		s.bytes += int64(len(key) + len(r.value))
	}
	return s
}

func TestCachesAgreeWithMaps(t *testing.T) {
	t.Parallel()
	keys := []string{"", "\x00", "\x00\x00"}
	for _, length := range []int{longKey - 2, longKey - 1, longKey, 40_000} {
		keys = append(keys, strings.Repeat("k", length)+"a", strings.Repeat("k", length)+"b")
	}
	keys = append(keys, shorten(keys[len(keys)-1]))
	for i := range 3 * batchRows {
		keys = append(keys, strconv.Itoa(i))
	}
	// The smaller the budget, the more steps are a transaction.
	for limit, steps := range map[int]int{0: 400, 2_000: 1_500, 60_000: 5_000, math.MaxInt: 3_000} {
		t.Run(fmt.Sprint("budget ", limit), func(t *testing.T) {
			t.Parallel()
			random, budget := rand.New(rand.NewPCG(uint64(limit), 0)), NewBudget(limit, t.TempDir())
			caches, models := []*Cache{newCache(t, budget), newCache(t, budget)}, []model{{}, {}}
			for step := range steps {
				i, key := random.IntN(2), keys[random.IntN(len(keys))]
				c, m := caches[i], models[i]
				switch n := random.IntN(100); {
				case n < 65:
					m[key] = row{bytes.Repeat([]byte{byte(step)}, random.IntN(5)*random.IntN(40)), random.Int64N(10)}
					testkit.Must(t, c.Put(key, m[key].value, m[key].due))
				case n < 78:
					delete(m, key)
					testkit.Must(t, c.Delete(key))
				case n < 99:
					m.checkKey(t, c, key)
				default:
					m.checkDue(t, c, random.Int64N(14)-1, random.IntN(len(keys)))
				}
				if used := budget.used.Load(); used > int64(limit) {
					t.Fatalf("%d bytes are in use", used)
				}
			}
			for i, c := range caches {
				for _, key := range keys {
					models[i].checkKey(t, c, key)
				}
				models[i].checkDue(t, c, math.MaxInt64, math.MaxInt)
				for c.disk != nil && c.held.Load() > 0 {
					testkit.Must(t, c.spill())
				}
				keys, bytes := c.Size()
				testkit.Equal(t, "size", size{keys, bytes}, models[i].size())
				testkit.Must(t, c.Close())
			}
			testkit.Equal(t, "bytes in use at the end", budget.used.Load(), 0)
		})
	}
}

func TestAKeyMayTakeAMegabyte(t *testing.T) {
	t.Parallel()
	c, m := newCache(t, NewBudget(0, t.TempDir())), model{}
	for i := range 3 {
		key := strings.Repeat("k", 1<<20) + strconv.Itoa(i)
		m[key] = row{[]byte{byte(i)}, int64(3 - i)}
		testkit.Must(t, c.Put(key, m[key].value, m[key].due))
	}
	for key := range m {
		m.checkKey(t, c, key)
	}
	m.checkDue(t, c, 2, 3)
}

func TestAValueIsIndependentOfItsBufferAndOfTheCache(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{0, 1 << 20} {
		c, buffer := newCache(t, NewBudget(limit, t.TempDir())), bytes.Repeat([]byte("a"), 5_000)
		testkit.Must(t, c.Put("k", buffer, 0))
		clear(buffer)
		got, _, err := c.Get("k")
		testkit.Must(t, err)
		testkit.Must(t, c.Put("k", buffer, 0))
		testkit.Must(t, c.Close())
		testkit.Equal(t, "bytes unchanged", bytes.Count(got, []byte("a")), len(buffer))
	}
}

func TestTimersThatHaveFiredAreNotPassedAgain(t *testing.T) {
	t.Parallel()
	c := newCache(t, NewBudget(1<<20, t.TempDir()))
	testkit.Must(t, c.Put("k", nil, 5))
	testkit.Must(t, c.spill())
	testkit.Must(t, c.Put("k", nil, 0))
	if due, err := c.Due(5, 1); err != nil || due != nil {
		t.Errorf("due: %q, %v", due, err)
	}
	if left, err := c.disk.timers(position{}, position{due: 6}, 1); err != nil || left != nil {
		t.Errorf("on disk: %v, %v", left, err)
	}
}

func TestAnIdleCacheGivesUpItsMemory(t *testing.T) {
	t.Parallel()
	budget := NewBudget(1<<20, t.TempDir())
	idle, busy := newCache(t, budget), newCache(t, budget)
	for _, c := range []*Cache{idle, busy} {
		for i := range 5_000 {
			testkit.Must(t, c.Put(strconv.Itoa(i), make([]byte, 100), 0))
		}
	}
	if held := idle.held.Load(); held > 600<<10 {
		t.Errorf("it still holds %d bytes", held)
	}
}

func TestCachesOfOneBudgetAreUsedAtOnce(t *testing.T) {
	t.Parallel()
	budget := NewBudget(20_000, t.TempDir())
	shared := newCache(t, budget)
	var all sync.WaitGroup
	for worker := range 4 {
		all.Go(func() {
			for round := range 3 {
				own := budget.NewCache()
				for i := range 300 {
					c, key, value := []*Cache{own, shared}[i%2], fmt.Sprint(worker, i%100), fmt.Append(nil, round, i)
					putErr := c.Put(key, value, int64(i))
					_, dueErr := c.Due(3, 1)
					got, _, getErr := c.Get(key)
					if err := errors.Join(putErr, dueErr, getErr); err != nil || !bytes.Equal(got, value) {
						t.Errorf("got %q, %v; want %q", got, err, value)
					}
				}
				if err := own.Close(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

// errorsOf returns what each method that can fail says.
func errorsOf(c *Cache) []error {
	_, _, getErr := c.Get("k")
	_, dueErr := c.Due(1, 1)
	return []error{getErr, dueErr, c.Put("k", nil, 0), c.Delete("k")}
}

func TestAClosedCacheSaysSo(t *testing.T) {
	t.Parallel()
	c := NewBudget(0, t.TempDir()).NewCache()
	testkit.Must(t, c.Put("k", nil, 1))
	testkit.Must(t, c.Close())
	testkit.Equal(t, "errors", append(errorsOf(c), c.Close()), slices.Repeat([]error{ErrClosed}, 5))
}

func TestTheDirectoryIsNeededOnlyBeyondTheBudget(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "missing")
	c := newCache(t, NewBudget(1_000, dir))
	testkit.Must(t, c.Put("k", []byte("old"), 0))
	failure := c.Put("k", make([]byte, 1_000), 0)
	for _, err := range append(errorsOf(c), failure) {
		if testkit.ErrorSays(t, err, "directory "+dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	}
	testkit.Must(t, c.Close())
}
