package statecache

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/eddy/eddy/internal/testkit"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTheBudgetCountsAboutTheHeapThatRowsTake(t *testing.T) {
	const rows = 50_000
	for _, c := range []struct {
		stride, size int
		due          int64
	}{{1, 11, 0}, {7919, 11, 0}, {1, 212, 0}, {7919, 212, 1}} {
		budget, before := NewBudget(1<<30, t.TempDir()), liveHeap()
		cache := budget.NewCache()
		for i := range rows {
			testkit.Must(t, cache.Put(fmt.Sprintf("c%07d", i*c.stride%rows), make([]byte, c.size), c.due))
		}
		taken, counted := liveHeap()-before, budget.used.Load()
		if t.Logf("%+v: %d bytes taken, %d counted", c, taken/rows, counted/rows); taken > counted*11/10 || taken < counted*7/10 {
			t.Error("want them close")
		}
		testkit.Must(t, cache.Close())
	}
}
