package flow_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
)

// busyStage starts a stage whose only worker is held by record 0 until release is
// called. Of records 1 to 3, which came after that, the last two are in the inbox.
func busyStage(t *testing.T, failures *handler) (p *flowtest.Partition[int], pipeline *watcher, calls *journal[int], release func()) {
	t.Helper()
	_, p, s := scripted()
	pipeline, calls = new(watcher), new(journal[int])
	held, release := context.WithCancel(t.Context())
	p.Send("a", 0)
	start(t, s.Do(func(_ context.Context, v int) error {
		calls.add(v)
		<-held.Done()
		return nil
	}).OnErrorResume(failures), flow.Observe(pipeline))
	p.Send("a", 1, 2, 3)
	synctest.Wait()
	return p, pipeline, calls, release
}

func TestElementsThatCameWhileAllWorkersWereBusy(t *testing.T) {
	bubble(t, "run in order", func(t *testing.T) {
		p, _, calls, release := busyStage(t, new(handler))
		p.Send("a", upTo(2000)[4:]...) // more than an inbox holds
		synctest.Wait()
		release()
		synctest.Wait()
		equal(t, "calls", calls.all(), upTo(2000))
	})
	bubble(t, "are counted", func(t *testing.T) {
		_, pipeline, _, _ := busyStage(t, new(handler))
		equal(t, "queued", pipeline.Stages(0)[0].Queued, 3)
	})
	bubble(t, "can be ejected", func(t *testing.T) {
		var failures handler
		_, pipeline, calls, release := busyStage(t, &failures)
		equal(t, "found", pipeline.Eject("p@2"), true)
		synctest.Wait()
		equal(t, "failures", origins(&failures), []int{2})
		release()
		synctest.Wait()
		equal(t, "calls", calls.all(), []int{0, 1, 3})
	})
	bubble(t, "are let go at a revocation", func(t *testing.T) {
		p, _, _, _ := busyStage(t, new(handler))
		p.Revoke()
		synctest.Wait()
		equal(t, "pending", p.Progress().Pending, []int64{0})
	})
}

func TestABusyStageTakesNoMoreThanItsBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var read atomic.Int64
		start(t, count(100).Tap(func(int) { read.Add(1) }).Do(func(ctx context.Context, _ int) error {
			return sleep(ctx, time.Second)
		}, flow.Buffer(10)))
		equal(t, "read", read.Load(), 10)
	})
}

func TestExcusedRepeatsKeepNoNewElementFromItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		excusing := gateFunc(func(flow.GateRequest) flow.Admission {
			return flow.Admission{Done: func(error) bool { return true }}
		})
		_, p, s := scripted()
		p.Send("", 0)
		start(t, s.Do(func(ctx context.Context, v int) error {
			time.Sleep(time.Second)
			return failOn(0)(ctx, v)
		}, flow.Through(excusing)))
		p.Send("", 1, 2, 3)
		pass(5 * time.Second)
		equal(t, "settled", p.Progress().Settled, []int64{1, 2, 3})
	})
}

func TestAFailureOvertakesNoElementAtABusyFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var results journal[int]
		_, p, s := scripted()
		p.Send("a", 0)
		start(t, s.TryMap(reject(0, 4)).Fallback(func(ctx context.Context, f flow.Failure) (int, error) {
			v, _ := f.Input.(int)
			return v, sleep(ctx, time.Second)
		}).Tap(results.add))
		p.Send("a", 1, 2, 3, 4, 5)
		pass(time.Minute)
		equal(t, "results", results.all(), upTo(6))
	})
}
