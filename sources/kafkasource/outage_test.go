package kafkasource_test

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

func TestABrokerRestartIsWaitedOut(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 1, kafkatest.Restartable()).set(protocol...)
		r.write(0, "a", "held", "b")
		handle, release := blocking("held")
		m := r.join(handle)
		m.waitDone(2)
		r.Stop()
		release()
		m.waitDone(3)
		m.waitLogged("waiting it out")
		r.Restart()
		r.write(0, "c")
		r.waitCaughtUp()
		m.stop()
		if done := slices.Compact(slices.Sorted(slices.Values(offsetsOf(m.done.all(), 0)))); len(done) != 4 {
			t.Errorf("offsets %v were done, want all four", done)
		}
	})
}

func TestWithTheBrokerDownRunReturnsWithinItsGraceAndFiveSeconds(t *testing.T) {
	r := rigOn(t, kafkatest.New(t, kafkatest.Restartable()), 1) // not in parallel, as it reads the clock
	const grace = 100 * time.Millisecond
	r.runOptions = []flow.RunOption{flow.Grace(grace)}
	r.write(0, "held")
	handle, release := blocking("held")
	m := r.join(handle)
	m.waitRead(1)
	r.Stop()
	release()
	m.waitDone(1)

	began := time.Now()
	m.cancel()
	wantError(t, m.wait(), "the last commit failed", "did not answer")
	if took := time.Since(began); took > grace+5*time.Second {
		t.Errorf("Run took %v to return", took)
	}

	// The client that was left behind closes once it has an answer.
	r.Restart()
	r.WaitMembers(r.group, 0)
}

func TestFailedCommitsAreRepeated(t *testing.T) {
	r := newEmbeddedRig(t, 1, testbroker.Config{})
	r.write(0, "a", "b")
	fault := r.refuse(kmsg.OffsetCommit, kerr.RebalanceInProgress)
	m := r.join(accept, kafkasource.CommitInterval(time.Hour))
	m.waitDone(2)
	m.cancel()
	m.waitUntil("two commits have failed", func() bool { return m.status().FailedCommits >= 2 })
	fault.Remove()
	m.stop()
	r.wantCommit(0, 2)
}

func TestALostAuthorizationStopsTheRun(t *testing.T) {
	t.Parallel()
	for key, refusal := range map[kmsg.Key]*kerr.Error{
		kmsg.JoinGroup: kerr.GroupAuthorizationFailed, kmsg.OffsetFetch: kerr.GroupAuthorizationFailed,
		kmsg.Fetch: kerr.TopicAuthorizationFailed, kmsg.OffsetCommit: kerr.TopicAuthorizationFailed,
	} {
		t.Run(key.Name(), func(t *testing.T) {
			r := newEmbeddedRig(t, 1, testbroker.Config{})
			r.write(0, "a")
			r.refuse(key, refusal)
			wantError(t, r.join(accept).wait(), "not authorized", r.group)
		})
	}
}

// A crashed member's open transaction hides its commits until it times out.
func TestAPartitionWhoseCommitIsPendingHoldsUpNoOther(t *testing.T) {
	r := newEmbeddedRig(t, 2, testbroker.Config{})
	r.write(0, "a")
	r.write(1, "a")
	first, second := r.join(accept), r.join(accept)
	r.WaitMembers(r.group, 2)
	first.waitOwning(1)
	second.waitOwning(1)
	r.waitCaughtUp()
	kept := first.status().Partitions[0].Partition
	before := first.read.len()

	pending := r.server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.UnstableOffsetCommit, Count: -1})
	second.stop()
	first.waitUntil("it asks for the commit", func() bool { return pending.Hits() > 0 })
	r.write(0, "b")
	r.write(1, "b")
	first.waitRead(before + 1)
	wantOffsets(t, first.read.all()[before:], kept, 1)

	pending.Remove()
	r.waitCaughtUp()
	wantOffsets(t, first.read.all()[before:], 1-kept, 1)
}

// Others may have worked on them meanwhile, so nothing from before may be committed under the new member id.
func TestAMemberThatLearnsOfItsEvictionWhileJoiningLosesItsPartitions(t *testing.T) {
	for name, properties := range map[string][]string{"dynamic": nil, "static": {"group.instance.id=one"}} {
		t.Run(name, func(t *testing.T) {
			r := newEmbeddedRig(t, 1, testbroker.Config{}).set("session.timeout.ms=3000").set(properties...) // the broker waits that long for the old id
			r.write(0, "a")
			m := r.join(accept)
			r.waitCaughtUp()
			r.server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.UnknownMemberID})
			claims := r.server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Observe: true, Count: -1, When: claimsUnderANewID()})
			var lastClaimed atomic.Bool
			r.server.Fake().ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				lastClaimed.Store(claimsPartitions(request))
				return nil, nil, false
			})
			r.server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.RebalanceInProgress})
			m.waitUntil("it has lost its partition, and got it again", func() bool { return m.changes.len() == 3 })
			if change := m.changes.all()[1]; !change.Lost {
				t.Errorf("the partition was given up by %+v", change)
			}
			if lastClaimed.Load() {
				t.Error("it took the partition from a rebalance in which it had claimed it")
			}
			// Nothing keeps librdkafka from one such join.
			if claims.Hits() > 0 && (properties == nil || r.cluster.Client == kafka.Franz) {
				t.Error("it joined as a new member that owns a partition")
			}
			r.write(0, "b")
			r.waitCaughtUp()
			wantOffsets(t, m.read.all(), 0, 0, 1)
		})
	}
}

func TestAnEvictedStaticMemberThatTheGroupLeavesNothingJoinsAgain(t *testing.T) {
	// No session may end here. Unlike Kafka, the embedded broker would also end that of a member
	// which is waiting to join, and never answer it.
	r := newEmbeddedRig(t, 1, testbroker.Config{}).set("session.timeout.ms=45000", "group.instance.id=one")
	r.write(0, "a")
	m := r.join(accept)
	r.waitCaughtUp()
	fake := r.server.Fake()
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.UnknownMemberID})
	var leftNothing atomic.Bool
	fake.ControlKey(kmsg.SyncGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		sync, _ := request.(*kmsg.SyncGroupRequest)
		for i := range sync.GroupAssignment {
			sync.GroupAssignment[i].MemberAssignment = new(kmsg.ConsumerMemberAssignment).AppendTo(nil)
		}
		fake.DropControl()
		leftNothing.Store(true)
		return nil, nil, false
	})
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.RebalanceInProgress})
	m.waitUntil("it has lost its partition, and got none", func() bool { return m.changes.len() >= 2 && leftNothing.Load() })
	other := r.set("group.instance.id=").join(accept)
	r.WaitMembers(r.group, 2)
	other.stop()
	r.write(0, "b")
	m.waitOwning(1)
	r.waitCaughtUp()
}

// claimsUnderANewID matches the joins that claim partitions, after one without a member id. Unless
// it is static, that one only fetches an id.
func claimsUnderANewID() func(kmsg.Request) bool {
	isNew := false
	return func(request kmsg.Request) bool {
		join, _ := request.(*kmsg.JoinGroupRequest)
		if isNew = isNew || join.MemberID == ""; !isNew || join.MemberID == "" && join.InstanceID == nil {
			return false
		}
		return claimsPartitions(join)
	}
}

func claimsPartitions(request kmsg.Request) bool {
	join, _ := request.(*kmsg.JoinGroupRequest)
	var own kmsg.ConsumerMemberMetadata
	return own.ReadFrom(join.Protocols[0].Metadata) == nil && len(own.OwnedPartitions) > 0
}

func TestAnOpenTransactionHoldsUpNoPartitionThatIsAssignedWithItsOwn(t *testing.T) {
	r := newEmbeddedRig(t, 2, testbroker.Config{})
	r.write(0, "a")
	r.write(1, "a")
	pending := r.server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Topic: r.topic, Partitions: []int32{0}, Err: kerr.UnstableOffsetCommit, Count: -1})
	m := r.join(accept)
	m.waitRead(1)
	wantOffsets(t, m.read.all(), 1, 0)
	pending.Remove()
	r.waitCaughtUp()
}

func TestAPartitionCanBeRevokedBeforeItsCommitIsKnown(t *testing.T) {
	r := newEmbeddedRig(t, 2, testbroker.Config{})
	r.write(0, "a")
	r.write(1, "a")
	pending := r.refuse(kmsg.OffsetFetch, kerr.UnstableOffsetCommit)
	first := r.join(accept)
	first.waitUntil("it is assigned both", func() bool { return first.changes.len() == 1 })
	second := r.join(accept)
	first.waitUntil("it gives up one", func() bool { return first.changes.len() == 2 })
	pending.Remove()
	r.waitCaughtUp()
	first.waitOwning(1)
	if first.read.len() != 1 || second.read.len() != 1 {
		t.Errorf("the members read %d and %d records, want one each", first.read.len(), second.read.len())
	}
}

func TestAKeyStaysInOrderWhileLeadersMove(t *testing.T) {
	const rounds, each = 4, 100
	r := newEmbeddedRig(t, 1, testbroker.Config{Brokers: 2}).tuneConfluent("fetch.error.backoff.ms=20")
	out, fake := r.Topic("out", 1), r.server.Fake()
	// Until its new leader has written, the embedded broker disowns a partition's last epoch.
	// Kafka answers with the log's end, as this one does for the present epoch.
	fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if question, ok := request.(*kmsg.OffsetForLeaderEpochRequest); ok {
			asked := &question.Topics[0].Partitions[0]
			asked.LeaderEpoch = asked.CurrentLeaderEpoch
		}
		return nil, nil, false
	})
	m := r.start(func(s records) records {
		return s.Map(func(record kafka.Record) kafka.Record {
			record.Value = strconv.AppendInt(nil, record.Offset, 10)
			return record
		}).To(kafkasink.New(r.cluster, out)).Stream
	}, kafkasource.Credit(20, 1<<20))
	for round := range rounds {
		r.write(0, same("a", each)...)
		m.waitRead(round*each + 1)
		for _, topic := range []string{r.topic, out} {
			if err := fake.MoveTopicPartition(topic, 0, 1-fake.LeaderFor(topic, 0)); err != nil {
				t.Fatal(err)
			}
		}
	}
	r.waitCaughtUp()
	var versions []string
	for _, record := range r.Records(out) {
		versions = append(versions, string(record.Value))
	}
	if !slices.Equal(versions, distinct(rounds*each)) {
		t.Errorf("the key's versions came as %v", versions)
	}
}
