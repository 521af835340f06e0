package kafkasource_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

func TestAHotKeyPausesOnlyItsPartition(t *testing.T) {
	r := newRig(t, 2)
	r.write(0, same("hot", 1000)...)
	var healed atomic.Bool
	m := r.start(func(s records) records {
		return s.Do(func(ctx context.Context, record kafka.Record) error {
			if healed.Load() {
				return nil
			}
			return failing("hot")(ctx, record)
		}).RetryWithBackoff(retry.Fixed(20 * time.Millisecond).Forever())
	}, kafkasource.Credit(200, 1<<20))
	m.waitPaused(0, "credit")

	r.write(1, distinct(500)...)
	r.WaitCommit(r.group, r.topic, 1, 500)
	const reserveAndLoan = 200/2/2 + 200/2
	wantOffsets(t, m.read.all(), 0, span(0, reserveAndLoan)...)

	healed.Store(true)
	r.waitCaughtUp()
	wantOffsets(t, m.done.all(), 0, span(0, 1000)...)
	wantOffsets(t, m.done.all(), 1, span(0, 500)...)
}

func TestAStalledPartitionIsLoggedOnce(t *testing.T) {
	r := newRig(t, 1)
	r.write(0, append(distinct(3), same("hot", 50)...)...)
	m := r.start(func(s records) records { return s.Do(failing("hot")).RetryWithBackoff(afterHour) }, kafkasource.Credit(10, 1<<20))
	m.waitLogged("oldest_offset=3")
	m.idle()
	if n := strings.Count(m.log.String(), "used up the partition's credit"); n != 1 {
		t.Errorf("logged %d times:\n%s", n, m.log.String())
	}
}

func TestCreditBoundsBytesToo(t *testing.T) {
	r := newRig(t, 1)
	r.Produce(r.topic, slices.Repeat([]kafka.Record{{Key: []byte("big"), Value: make([]byte, 997)}}, 50)...)
	handle, release := blocking("big")
	m := r.join(handle, kafkasource.Credit(1000, 10_000))
	m.waitPaused(0, "credit")
	m.waitRead(10)
	m.idle()
	wantOffsets(t, m.read.all(), 0, span(0, 10)...)
	release()
	r.waitCaughtUp()
}

func TestARecordLargerThanAllTheCreditStillPasses(t *testing.T) {
	r := newRig(t, 2)
	r.write(0, distinct(5)...)
	r.write(1, distinct(5)...)
	if read := r.rest(kafkasource.Credit(1, 1)); len(read) != 10 {
		t.Errorf("read %d records of 10", len(read))
	}
}

func TestRecordsFinishedBehindTheirStuckKeyUseCredit(t *testing.T) {
	r := newRig(t, 1)
	r.write(0, same("hot", 2000)...)
	m := r.start(func(s records) records {
		return s.Filter(func(record kafka.Record) bool { return record.Offset == 0 }).Do(failing("hot")).RetryWithBackoff(afterHour)
	}, kafkasource.Credit(100, 1<<20))
	m.waitPaused(0, "credit")
	m.idle()
	if m.read.len() == 2000 {
		t.Error("the whole backlog is tracked behind one record")
	}
}

func TestKeysFlowPastStuckRecordsThatHoldMostOfTheCredit(t *testing.T) {
	r := newRig(t, 1)
	r.write(0, slices.Concat(same("stuck", 70), same("slow", 30), distinct(50))...)
	slow, release := blocking("slow")
	m := r.start(func(s records) records {
		return s.Do(failing("stuck")).RetryWithBackoff(afterHour).Do(slow).Stream
	}, kafkasource.Credit(100, 1<<20))
	m.waitPaused(0, "credit")
	release()
	m.waitDone(80)
}

func TestPausesAreRareAndRepeatNothing(t *testing.T) {
	const backlog, credit = 1200, 200
	r := newRig(t, 1)
	r.write(0, distinct(backlog)...)
	m := r.start(func(s records) records {
		return s.Do(func(context.Context, kafka.Record) error { time.Sleep(time.Millisecond); return nil }).Stream
	}, kafkasource.Credit(credit, 1<<20))
	r.waitCaughtUp()
	wantOffsets(t, m.read.all(), 0, span(0, backlog)...)
	if pauses := m.status().Pauses; pauses == 0 || pauses > 3*backlog/credit {
		t.Errorf("%d pauses, want about one for each %d records", pauses, credit/2)
	}
}

func TestABatchLargerThanTheCreditDoesNotWaitForItsTimer(t *testing.T) {
	r := newRig(t, 1)
	r.write(0, distinct(60)...)
	r.start(func(s records) records { return flow.Flatten(s.Batch(1000, time.Hour)) }, kafkasource.Credit(20, 1<<20))
	r.waitCaughtUp()
}

func TestAPauseIsForgottenWhenThePartitionReturns(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		r.write(0, same("hot", 30)...)
		r.write(1, same("hot", 30)...)
		handle, release := blocking("hot")
		first := r.join(handle, kafkasource.Credit(20, 1<<20), kafkasource.RevokeGrace(0))
		first.waitPaused(0, "credit")
		first.waitPaused(1, "credit")

		second := r.join(accept)
		second.waitDone(30)
		second.stop()
		first.waitOwning(2)
		release()
		r.write(0, "more")
		r.write(1, "more")
		r.waitCaughtUp()
	})
}

func TestARetryTopicPausedOnItsFirstRecordSkipsNone(t *testing.T) {
	r := newRig(t, 1)
	r.CreateTopic(r.topic+"."+r.group+".retry-0", 1)
	r.write(0, distinct(3)...)
	m := r.start(func(s records) records {
		return s.Do(func(_ context.Context, record kafka.Record) error {
			if record.Delivery == 1 {
				return errBoom
			}
			return nil
		}).OnErrorResume(kafkasink.RetryLater(r.cluster))
	}, kafkasource.RetryTopics(500*time.Millisecond), kafkasource.Credit(1, 1))
	m.waitDone(3)
	wantOffsets(t, m.done.all(), 0, 0, 1, 2)
}
