package kafkasource_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sources/kafkasource"
)

func (m *member) revoked() (all []kafkasource.TopicPartition) {
	for _, change := range m.changes.all() {
		all = append(all, change.Revoked...)
	}
	return all
}

func TestARollingRestartUnderLoadRepeatsAndReordersNothing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		const partitions = 4
		r := newRig(t, partitions).set(protocol...)
		for p := range int32(partitions) {
			r.write(p, "stuck")
		}
		var handled list[kafka.Record]
		join := func() *member {
			return r.join(func(_ context.Context, record kafka.Record) error {
				if string(record.Key) == "stuck" {
					return errBoom
				}
				time.Sleep(time.Duration(record.Offset%5) * time.Millisecond)
				handled.add(record)
				return nil
			}, kafkasource.CommitInterval(time.Hour), kafkasource.Credit(400, 1<<20))
		}

		loading, stopLoad := context.WithCancel(t.Context())
		defer stopLoad()
		written := make(chan int, 1)
		go func() {
			n := 0
			for ; loading.Err() == nil; time.Sleep(20 * time.Millisecond) {
				batch := make([]kafka.Record, 40)
				for i := range batch {
					batch[i].Key = []byte(strconv.Itoa(i % 20))
				}
				if _, err := r.Client().Produce(t.Context(), r.topic, batch); err == nil {
					n += len(batch)
				}
			}
			written <- n
		}()

		current := join()
		for range 2 {
			current.waitDone(50)
			next := join()
			next.waitDone(1)
			current.stop()
			current = next
		}
		stopLoad()
		total := <-written
		current.waitUntil("all are handled", func() bool { return handled.len() >= total })
		current.stop()

		last := map[string]int64{}
		for _, record := range handled.all() {
			key := fmt.Sprintf("%d %s", record.Partition, record.Key)
			if record.Offset <= last[key] {
				t.Fatalf("in partition %d, offset %d came after %d", record.Partition, record.Offset, last[key])
			}
			last[key] = record.Offset
		}
		if rest := r.rest(); len(rest) != partitions {
			t.Errorf("%d records were left, want the %d stuck ones", len(rest), partitions)
		}
	})
}

func TestARevocationWaitsForRunningCallsButNotForBackoffs(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		r.write(0, "failing", "slow")
		r.write(1, "failing", "slow")
		var running atomic.Int32
		first := r.join(func(ctx context.Context, record kafka.Record) error {
			if string(record.Key) == "failing" {
				return errBoom
			}
			running.Add(1)
			for scope, _ := flow.ScopeOf(ctx); !scope.Revoked(); {
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond)
			return ctx.Err()
		}, kafkasource.CommitInterval(time.Hour), kafkasource.RevokeGrace(time.Minute))
		first.waitUntil("both slow calls run", func() bool { return running.Load() == 2 })

		second := r.join(accept)
		second.waitDone(1)
		moved := second.read.all()[0].Partition
		r.WaitCommit(r.group, r.topic, moved, 2)
		wantOffsets(t, second.read.all(), moved, 0)
	})
}

func TestARebalanceLosesNoHalfFilledBatch(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 4).set(protocol...)
		for p := range int32(4) {
			r.write(p, distinct(50)...)
		}
		first := r.start(func(s records) records { return flow.Flatten(s.Batch(1000, time.Hour)) })
		first.waitRead(200)
		second := r.join(accept)
		second.waitDone(100)
		first.waitOwning(2)

		// The batch fills only if it kept, or read again, the 100 records that stayed.
		r.write(first.status().Partitions[0].Partition, distinct(900)...)
		r.waitCaughtUp()
		if first.done.len() != 1000 || second.done.len() != 100 {
			t.Errorf("the members finished %d and %d records, want 1000 and 100", first.done.len(), second.done.len())
		}
		if eager := slices.Contains(protocol, "partition.assignment.strategy=range"); !eager && first.read.len() != 1100 {
			t.Errorf("%d records were read, though the partitions that stayed had no cause to repeat any", first.read.len())
		}
	})
}

func TestAKeyWaitsForItsOldCallWhenItsPartitionReturns(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		r.write(0, "a")
		r.write(1, "a")
		released := make(chan struct{})
		release := sync.OnceFunc(func() { close(released) })
		defer release()
		var calls [2]atomic.Int32
		first := r.join(func(_ context.Context, record kafka.Record) error {
			if calls[record.Partition].Add(1) > 1 {
				t.Errorf("the key of partition %d runs twice at once", record.Partition)
			}
			<-released
			calls[record.Partition].Add(-1)
			return nil
		}, kafkasource.RevokeGrace(50*time.Millisecond))
		first.waitUntil("both run", func() bool { return calls[0].Load()+calls[1].Load() == 2 })

		second := r.join(failing("a"))
		second.waitRead(1)
		moved := second.read.all()[0].Partition
		second.stop()
		first.waitUntil("the record is back", func() bool { return len(offsetsOf(first.read.all(), moved)) >= 2 })
		first.idle()
		release()
		r.waitCaughtUp()
	})
}

func TestALateResultDoesNotRewindTheNewOwner(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		r.write(0, "late")
		r.write(1, "late")
		late, release := blocking("late")
		defer release()
		var running atomic.Int32
		first := r.join(func(ctx context.Context, record kafka.Record) error {
			running.Add(1)
			return late(context.WithoutCancel(ctx), record)
		}, kafkasource.RevokeGrace(0))
		first.waitUntil("both run", func() bool { return running.Load() == 2 })

		second := r.join(accept)
		second.waitDone(1)
		moved := second.read.all()[0].Partition
		r.write(moved, "b", "c")
		r.WaitCommit(r.group, r.topic, moved, 3)
		release()
		r.WaitCommit(r.group, r.topic, 1-moved, 1)
		first.idle()
		r.wantCommit(moved, 3)
	})
}

func TestNoWaitCostsGroupMembership(t *testing.T) {
	t.Parallel()
	const pollLimit = 4 * time.Second
	secondTry := func(ctx context.Context) error {
		if flow.Attempt(ctx) == 1 {
			return errBoom
		}
		return nil
	}
	for name, pipeline := range map[string]func(records) records{
		"a backoff": func(s records) records {
			return s.Do(func(ctx context.Context, _ kafka.Record) error { return secondTry(ctx) }).RetryWithBackoff(retry.Fixed(3 * pollLimit))
		},
		"a batch's backoff": func(s records) records {
			return flow.Flatten(s.Batch(1, time.Hour).
				Do(func(ctx context.Context, _ []kafka.Record) error { return secondTry(ctx) }).RetryWithBackoff(retry.Fixed(3 * pollLimit)))
		},
		"a blocked sink": func(s records) records {
			return s.To(flow.SinkFunc(func(context.Context, kafka.Record) error { time.Sleep(3 * pollLimit); return nil })).Stream
		},
		"a blocked Map": func(s records) records {
			return s.Map(func(record kafka.Record) kafka.Record { time.Sleep(3 * pollLimit); return record })
		},
	} {
		t.Run(name, func(t *testing.T) {
			limit := strconv.FormatInt(pollLimit.Milliseconds(), 10)
			r := newRig(t, 1).set("max.poll.interval.ms="+limit, "session.timeout.ms="+limit)
			r.write(0, "a")
			m := r.start(pipeline, kafkasource.Credit(1, 1))
			m.waitDone(1)
			r.waitCaughtUp()
			if m.read.len() != 1 || m.changes.len() != 1 {
				t.Errorf("%d deliveries and the rebalances %v, want one of each", m.read.len(), m.changes.all())
			}
		})
	}
}

func TestARevocationLetsGoOfAStuckCallWithinThePollLimit(t *testing.T) {
	r := newRig(t, 2).set("max.poll.interval.ms=4000", "session.timeout.ms=4000")
	r.write(0, "held")
	r.write(1, "held")
	handle, release := blocking("held")
	defer release()
	first := r.join(handle, kafkasource.RevokeGrace(time.Hour))
	first.waitRead(2)
	r.join(accept).waitDone(1)
	first.waitUntil("it has given up a partition", func() bool { return first.changes.len() >= 2 })
	if change := first.changes.all()[1]; len(change.Revoked) != 1 || change.Lost {
		t.Errorf("got %+v, want one partition given up in time", change)
	}
}

func TestAnEvictedMemberCommitsNothingAndJoinsAgain(t *testing.T) {
	r := newEmbeddedRig(t, 1, testbroker.Config{}).set("session.timeout.ms=6000")
	r.write(0, "a", "b")
	m := r.join(accept, kafkasource.CommitInterval(time.Hour))
	m.waitDone(2)
	r.server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.UnknownMemberID})
	m.waitDone(4)
	wantOffsets(t, m.read.all(), 0, 0, 1, 0, 1)
	if change := m.changes.all()[1]; !change.Lost || len(change.Revoked) != 1 {
		t.Errorf("got %+v, want a lost partition", change)
	}
	m.stop()
	r.wantCommit(0, 2)
}

func TestAStaticMemberRestartsWithoutARebalance(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		r.write(0, "a")
		r.write(1, "a")
		stays := r.set("group.instance.id=stays").join(accept)
		r.waitCaughtUp()
		restarts := r.set("group.instance.id=restarts").join(accept)
		restarts.waitOwning(1)
		stays.waitOwning(1)
		stays.waitUntil("it has heard of the revocation", func() bool { return len(stays.revoked()) > 0 })
		own, revoked := restarts.status().Partitions[0].Partition, len(stays.revoked())

		restarts.stop()
		if _, why, failed := strings.Cut(restarts.log.String(), "could not leave the group"); failed {
			t.Errorf("its id stays taken: %.300s", why)
		}
		r.write(own, "b")
		again := r.join(accept)
		r.waitCaughtUp()
		wantOffsets(t, again.read.all(), own, 1)
		if len(stays.revoked()) != revoked || stays.read.len() != 2 {
			t.Errorf("the other member read %d records and saw %v", stays.read.len(), stays.changes.all())
		}
	})
}

func TestTwoMembersWithOneInstanceIDStopOneOfThem(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 1).set(protocol...).set("group.instance.id=twin")
		r.setSessionTimeout("6000")
		fenced := r.join(accept)
		fenced.waitOwning(1)
		survivor := r.join(accept)
		if slices.Contains(protocol, "group.protocol=consumer") {
			fenced, survivor = survivor, fenced
		}
		wantError(t, fenced.wait(), "group.instance.id", "give each process its own")
		r.write(0, "a")
		survivor.waitDone(1)
		survivor.stop()
	})
}

func TestAStopDuringARebalanceIsClean(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		r.runOptions = []flow.RunOption{flow.Grace(100 * time.Millisecond)}
		r.write(0, "a", "held")
		r.write(1, "a", "held")
		var revoking atomic.Bool
		first := r.join(func(ctx context.Context, record kafka.Record) error {
			for scope, _ := flow.ScopeOf(ctx); record.Offset == 1 && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				revoking.CompareAndSwap(false, scope.Revoked())
			}
			return ctx.Err()
		}, kafkasource.RevokeGrace(time.Minute), kafkasource.CommitInterval(time.Hour))
		first.waitDone(2)
		second := r.join(accept)
		first.waitUntil("it is in the middle of a revocation", revoking.Load)
		first.stop()
		r.waitCaughtUp()
		wantOffsets(t, second.read.all(), 0, 1)
		wantOffsets(t, second.read.all(), 1, 1)
	})
}

func TestAStopAtAnyMomentOfTheStartIsClean(t *testing.T) {
	r := newRig(t, 2)
	r.write(0, "a")
	for delay := time.Millisecond; delay < time.Second; delay *= 3 {
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		err := kafkasource.New(r.cluster, r.Name("billing"), []string{r.topic}).Run(ctx, quiet)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("after %v: %v", delay, err)
		}
	}
}
