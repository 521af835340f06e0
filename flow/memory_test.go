package flow_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

func TestAllocationsForEachElement(t *testing.T) {
	type stream = flow.Stream[int]
	double := func(v int) int { return 2 * v }
	for name, tc := range map[string]struct {
		build func(stream) runner
		most  float64
	}{
		"map, filter, map": {func(s stream) runner { return s.Map(double).Filter(func(v int) bool { return v%4 == 0 }).Map(double) }, 0},
		"TryMap and KeyBy": {func(s stream) runner { return s.TryMap(reject()).KeyBy(double) }, 0},
		"idle handler":     {func(s stream) runner { return s.Map(double).OnErrorResume(flow.Skip()) }, 0},
		"operator":         {func(s stream) runner { return s.Take(1 << 30) }, 0},
		"fan-out":          {func(s stream) runner { return flow.Merge(s.Map(double), s) }, 0},
		"Batch":            {func(s stream) runner { return s.Batch(1000, time.Hour) }, 2},
		"stage":            {func(s stream) runner { return s.Do(nothing, flow.Buffer(64)) }, 1},
		"keyed stage with retries": {func(s stream) runner {
			return s.KeyBy(func(v int) int { return v % 100 }).Do(nothing, flow.Workers(8), flow.Buffer(64)).RetryWithBackoff(retry.Fixed(time.Second))
		}, 1},
	} {
		const elements, setUp = 10_000, 0.05
		s := tc.build(count(elements))
		got := testing.AllocsPerRun(1, func() { is(t, s.Run(t.Context()), nil) }) / elements
		if got > tc.most+setUp {
			t.Errorf("%s: %.2f allocations for each element, want at most %v", name, got, tc.most)
		}
	}
}

func TestKeysAreForgottenOnceIdleOrReassigned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, _, s := scripted()
		var pipeline watcher
		start(t, s.Do(failOn(1)).RetryWithBackoff(retry.Fixed(time.Hour)), flow.Observe(&pipeline))
		for i := range 50 {
			p := source.Partition(strconv.Itoa(i))
			p.Send("idle", 0)
			p.Send("waiting", 1, 1)
			synctest.Wait()
			equal(t, "keys with one waiting", flow.KeysRemembered(pipeline.Pipeline), 1)
			p.Revoke()
			p.Close()
		}
	})
}

func TestFinishedElementsAreFreedWhileAnEarlierOneIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type payload struct{ bytes [1024]byte }
		var sent journal[weak.Pointer[payload]]
		_, p, s := scripted()
		p.Send("stuck", 0)
		p.Send("other", upTo(100)[1:]...)
		start(t, s.Map(func(v int) *payload {
			fresh := &payload{[1024]byte{byte(v)}}
			sent.add(weak.Make(fresh))
			return fresh
		}).Do(func(ctx context.Context, v *payload) error { return failOn(0)(ctx, int(v.bytes[0])) }).RetryWithBackoff(retry.Fixed(time.Hour)))
		runtime.GC()
		alive := 0
		for _, pointer := range sent.all() {
			if pointer.Value() != nil {
				alive++
			}
		}
		equal(t, "payloads sent and alive", []int{len(sent.all()), alive}, []int{100, 1})
	})
}

func TestMemoryDoesNotGrowWithAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pipeline watcher
		start(t, count(200).Do(func(context.Context, int) error { return errOther }).
			RetryWithBackoff(retry.Fixed(time.Second).Forever()), flow.Observe(&pipeline))
		heapAfter := func(d time.Duration) int64 {
			time.Sleep(d)
			synctest.Wait()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		early := heapAfter(10 * time.Second)
		if grown := heapAfter(6*time.Minute) - early; grown > 256<<10 {
			t.Errorf("360 more attempts on each of 200 elements kept %d more bytes", grown)
		}
		equal(t, "elements waiting for a retry", pipeline.Stages(0)[0].Retrying, 200)
	})
}
