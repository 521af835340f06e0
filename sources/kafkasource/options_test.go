package kafkasource_test

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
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

func TestStartPositionsApplyOnlyWithoutACommit(t *testing.T) {
	t.Parallel()
	now := time.Now().Truncate(time.Second)
	for name, c := range map[string]struct {
		option kafkasource.Option
		reset  string
		from   int64
	}{
		"default":             {},
		"latest":              {option: kafkasource.StartAtLatest(), from: 3},
		"latest by property":  {reset: "latest", from: 3},
		"option and property": {option: kafkasource.StartAtEarliest(), reset: "latest"},
		"a record's time":     {option: kafkasource.StartAt(now.Add(-2 * time.Minute)), from: 1},
		"after the last":      {option: kafkasource.StartAt(now.Add(time.Hour)), from: 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2).set("auto.offset.reset=" + c.reset)
			for ago := 3 * time.Minute; ago > 0; ago -= time.Minute {
				r.ProduceTo(r.topic, 0, kafka.Record{Timestamp: now.Add(-ago)})
			}
			r.write(1, "a", "b", "c")
			r.SetCommit(r.group, r.topic, 1, kafkatest.Commit{Offset: 2})
			m := r.join(accept, c.option)
			m.waitOwning(2)
			r.write(0, "new")
			r.waitCaughtUp()
			wantOffsets(t, m.read.all(), 0, span(c.from, 4)...)
			wantOffsets(t, m.read.all(), 1, 2)
		})
	}
}

func TestTheLatestStartIsKeptThoughNothingWasRead(t *testing.T) {
	r := newRig(t, 1)
	r.write(0, "old")
	paused := new(kafkasource.Switch)
	paused.Pause()
	m := r.join(accept, kafkasource.StartAtLatest(), kafkasource.PausedBy(paused))
	m.waitOwning(1)
	r.write(0, "new")
	m.stop()
	wantOffsets(t, r.rest(kafkasource.StartAtLatest()), 0, 1)
}

func topicsOf(records []kafka.Record) (topics []string) {
	for _, r := range records {
		topics = append(topics, r.Topic)
	}
	slices.Sort(topics)
	return topics
}

func TestAPatternFindsNewTopicsButNeverThoseOfFailures(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		if slices.Contains(protocol, "group.protocol=consumer") && os.Getenv("EDDY_TEST_BROKERS") == "" {
			t.Skip("the embedded broker ignores a KIP-848 member's new subscription")
		}
		r := newRig(t, 1).set(protocol...).set("topic.metadata.refresh.interval.ms=200")
		orders := r.topic
		r.write(0, "a")
		for _, suffix := range []string{".DLQ", ".DLQ.replay-log", ".DLT", "-dlt", ".email.retry-0", "-retry", "-retry-1000-1"} {
			r.CreateTopic(orders+suffix, 1)
			r.ProduceValues(orders+suffix, "1")
		}
		r.topic = ""
		m := r.join(accept, kafkasource.Matching(regexp.MustCompile("^"+orders+"|^__")))
		m.waitDone(1)
		r.CreateTopic(orders+".eu", 1)
		r.ProduceValues(orders+".eu", "1")
		r.WaitCaughtUp(r.group, orders+".eu")
		m.waitOwning(2)
		if got := topicsOf(m.read.all()); !slices.Equal(got, []string{orders, orders + ".eu"}) {
			t.Errorf("read from %v", got)
		}
	})
}

func TestAPatternMayMatchNothingAtFirst(t *testing.T) {
	r := newRig(t, 1).set("topic.metadata.refresh.interval.ms=200")
	later := r.Name("later")
	matching := kafkasource.Matching(regexp.MustCompile("^" + later))
	r.topic = ""
	r.rest(matching)
	m := r.join(accept, matching)
	m.idle()
	r.CreateTopic(later, 1)
	r.ProduceValues(later, "1")
	m.waitDone(1)
}

// listedButGone creates a topic that a list of all topics shows, and a question by name does not.
func (r *rig) listedButGone(topic string) *kfake.FaultHandle {
	r.CreateTopic(topic, 1)
	return r.server.Fake().Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Err: kerr.UnknownTopicOrPartition, Count: -1,
		When: func(request kmsg.Request) bool {
			metadata, ok := request.(*kmsg.MetadataRequest)
			return ok && len(metadata.Topics) > 0
		},
	})
}

func TestAMatchedTopicThatIsBeingDeletedIsPassedOver(t *testing.T) {
	t.Parallel()
	everything := kafkasource.Matching(regexp.MustCompile("^orders"))
	for name, opts := range map[string][]kafkasource.Option{
		"plain":    {everything},
		"creating": {everything, kafkasource.CreateTopics(), kafkasource.RetryTopics(time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newEmbeddedRig(t, 1, testbroker.Config{})
			r.write(0, "a")
			gone := r.topic + ".gone"
			r.listedButGone(gone)
			wantOffsets(t, r.rest(opts...), 0, 0)
			if r.server.Fake().TopicInfo(gone+"."+r.group+".retry-0") != nil {
				t.Error("a retry topic was created for it")
			}
		})
	}
	t.Run("beside a missing one", func(t *testing.T) {
		r := newEmbeddedRig(t, 1, testbroker.Config{})
		r.listedButGone("orders.gone")
		r.topic = "orders.named"
		wantError(t, r.join(accept, everything).wait(), "topic orders.named does not exist")
	})
	t.Run("while running", func(t *testing.T) {
		r := newEmbeddedRig(t, 1, testbroker.Config{}).set("topic.metadata.refresh.interval.ms=200")
		deleting := r.listedButGone("orders.gone")
		m := r.join(accept, everything)
		m.waitOwning(1)
		m.idle()
		if strings.Contains(m.log.String(), "does not exist") {
			t.Error("it warned of the topic")
		}
		deleting.Remove()
		m.waitOwning(2)
	})
}

func TestABackfillPassesOverAMatchedTopicThatIsDeletedAsItStarts(t *testing.T) {
	r := newEmbeddedRig(t, 1, testbroker.Config{})
	r.write(0, "a")
	gone, fake := r.Topic("orders.gone", 1), r.server.Fake()
	// The topic's limit is asked for once it has been found to exist.
	fake.ControlKey(kmsg.DescribeConfigs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.DropControl()
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: gone, Err: kerr.UnknownTopicOrPartition, Count: -1})
		return nil, nil, false
	})
	wantOffsets(t, r.rest(kafkasource.Matching(regexp.MustCompile("^orders"))), 0, 0)
}

func TestABackfillStopsIfItsRecordsAreGone(t *testing.T) {
	t.Parallel()
	for name, madeAgain := range map[string]bool{"deleted": false, "made again": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1).set("topic.metadata.refresh.interval.ms=1000")
			r.write(0, "a")
			paused := new(kafkasource.Switch)
			paused.Pause()
			m := r.join(accept, kafkasource.StopAtEnd(), kafkasource.PausedBy(paused))
			m.waitOwning(1)
			if r.DeleteTopic(r.topic); madeAgain {
				r.CreateTopic(r.topic, 1)
			}
			wantError(t, m.wait(), r.topic, "deleted or cut short")
		})
	}
}

func TestDeadLettersNeverFeedTheirOwnSource(t *testing.T) {
	r := newRig(t, 1)
	r.CreateTopic(r.topic+".DLQ", 1)
	r.CreateTopic(r.topic+".failed", 1)
	r.write(0, "garbage")
	matching := kafkasource.Matching(regexp.MustCompile("^" + r.topic))
	run := func(opts ...kafkasink.DeadLetterOption) *member {
		return r.start(func(s records) records {
			return s.Do(failing("garbage")).OnErrorResume(kafkasink.DeadLetter(r.cluster, opts...))
		}, matching, kafkasource.StopAtEnd())
	}
	wantError(t, run(kafkasink.DeadLetterTopic(r.topic+".failed")).wait(), r.topic+".failed")
	r.DeleteTopic(r.topic + ".failed")
	run().finish()
	run().finish()
	if dead := r.Records(r.topic + ".DLQ"); len(dead) != 1 {
		t.Errorf("%d dead letters, want 1", len(dead))
	}
}

func TestStopAtEndLeavesLaterRecordsForTheNextRun(t *testing.T) {
	r := newRig(t, 3)
	r.write(0, distinct(5)...)
	paused := new(kafkasource.Switch)
	paused.Pause()
	m := r.join(accept, kafkasource.StopAtEnd(), kafkasource.PausedBy(paused))
	m.waitOwning(3)
	r.write(0, "late", "later")
	r.write(1, "late")
	paused.Resume()
	if m.finish().done.len() != 5 {
		t.Errorf("%d records were done, want the first 5", m.done.len())
	}
	rest := r.rest()
	wantOffsets(t, rest, 0, 5, 6)
	wantOffsets(t, rest, 1, 0)
	if rest := r.rest(); len(rest) != 0 {
		t.Errorf("a third run read %v", rest)
	}
}

func TestABackfillTakesOverFromAMemberThatLeaves(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		r.write(0, "a", "b")
		r.write(1, "a", "b")
		leaves := r.join(failing("a"))
		leaves.waitDone(2)
		stays := r.join(accept, kafkasource.StopAtEnd())
		stays.waitDone(1)
		stays.idle()
		leaves.stop()
		stays.finish()
		r.wantCommit(0, 2)
		r.wantCommit(1, 2)
	})
}

func TestWhatWaitsBehindAFailingRecord(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key    []byte
		option kafkasource.Option
		passes []int64
	}{
		"its key":              {key: []byte("a"), passes: []int64{2}},
		"its empty key":        {key: []byte{}, passes: []int64{2}},
		"nothing, without key": {passes: []int64{1, 2}},
		"its partition":        {option: kafkasource.OrderByPartition()},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			r.ProduceTo(r.topic, 0, kafka.Record{Key: c.key, Value: []byte("fails")}, kafka.Record{Key: c.key}, kafka.Record{Key: []byte("b")})
			r.ProduceTo(r.topic, 1, kafka.Record{Key: c.key})
			m := r.start(func(s records) records {
				return s.Do(func(_ context.Context, record kafka.Record) error {
					if record.Value != nil {
						return errBoom
					}
					return nil
				}).RetryWithBackoff(afterHour)
			}, c.option)
			m.waitRead(4)
			m.waitDone(len(c.passes) + 1)
			m.idle()
			wantOffsets(t, m.done.all(), 0, c.passes...)
			wantOffsets(t, m.done.all(), 1, 0)
		})
	}
}

func TestAPauseHoldsThroughRebalancesAndUntilEveryReasonHasCleared(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol ...string) {
		r := newRig(t, 2).set(protocol...)
		other := r.join(failing("held"))
		other.waitOwning(2)
		sw := new(kafkasource.Switch)
		handle, release := blocking("held")
		m := r.join(handle, kafkasource.PausedBy(sw), kafkasource.Credit(10, 1<<20), kafkasource.RevokeGrace(0))
		m.waitOwning(1)
		own := m.status().Partitions[0].Partition
		r.write(own, same("held", 30)...)
		m.waitRead(10)
		m.waitPaused(own, "credit")

		sw.Pause()
		m.source.Load().Hold(true)
		release()
		m.waitPaused(own, "application", "operator")
		m.waitUntil("what was read has settled", func() bool { return m.partition(own).Position == 10 })
		other.stop()
		m.waitOwning(2)
		r.write(1-own, "new")
		m.idle()
		m.source.Load().Hold(false)
		m.idle()
		if m.read.len() != 10 || !sw.Paused() {
			t.Fatalf("%d records were delivered during the pause", m.read.len()-10)
		}

		sw.Resume()
		r.waitCaughtUp()
		wantOffsets(t, m.read.all(), own, span(0, 30)...)
		wantOffsets(t, m.read.all(), 1-own, 0)
	})
}

func TestPausingAtAnyMomentSkipsAndRepeatsNothing(t *testing.T) {
	const backlog = 5000
	r := newRig(t, 2)
	r.write(0, distinct(backlog)...)
	r.write(1, distinct(backlog)...)
	sw := new(kafkasource.Switch)
	sw.Pause()
	m := r.join(accept, kafkasource.PausedBy(sw), kafkasource.Credit(500, 1<<20))
	m.waitOwning(2)
	for turn := 0; turn < 40 && m.read.len() < 2*backlog; turn++ {
		sw.Resume()
		time.Sleep(time.Duration(turn%8) * 5 * time.Millisecond)
		sw.Pause()
		time.Sleep(time.Duration(turn%5) * 10 * time.Millisecond)
	}
	sw.Resume()
	r.waitCaughtUp()
	wantOffsets(t, m.read.all(), 0, span(0, backlog)...)
	wantOffsets(t, m.read.all(), 1, span(0, backlog)...)
}

func TestOnRebalanceComesBeforeTheRecordsAndDoesNotHoldUpPolling(t *testing.T) {
	r := newRig(t, 1)
	r.write(0, "a")
	var changes list[kafkasource.Rebalance]
	var prepared atomic.Bool
	m := r.join(accept, kafkasource.OnRebalance(func(change kafkasource.Rebalance) {
		changes.add(change)
		for !prepared.Load() && t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}))
	m.waitUntil("the record is polled", func() bool { return m.partition(0).Unsettled == 1 })
	m.idle()
	wantOffsets(t, m.read.all(), 0)
	prepared.Store(true)
	m.waitDone(1)
	m.stop()

	want := []kafkasource.TopicPartition{{Topic: r.topic}}
	if got := changes.all(); len(got) != 2 || !slices.Equal(got[0].Assigned, want) || !slices.Equal(got[1].Revoked, want) || got[1].Lost {
		t.Errorf("got %+v, want %v assigned and then revoked", got, want)
	}
}

func TestAPanicInOnRebalanceStopsTheRun(t *testing.T) {
	r := newRig(t, 1)
	r.write(0, "a")
	m := r.join(accept, kafkasource.OnRebalance(func(kafkasource.Rebalance) { panic("oops") }))
	wantError(t, m.wait(), "OnRebalance", "oops")
	wantOffsets(t, m.read.all(), 0)
}

func TestCreateTopicsCreatesWhatIsMissing(t *testing.T) {
	r := newRig(t, 3)
	existing, missing := r.topic, r.Name("refunds")
	r.topic += " " + missing
	r.rest(kafkasource.CreateTopics(), kafkasource.RetryTopics(time.Second))
	retries := "." + r.group + ".retry-0"
	for topic, want := range map[string]int{missing: 1, missing + retries: 1, existing + retries: 3} {
		if got := len(r.EndOffsets(topic)); got != want {
			t.Errorf("%s has %d partitions, want %d", topic, got, want)
		}
		r.DeleteTopic(topic)
	}
}

func TestAStepCannotChangeItsRecordsOrigin(t *testing.T) {
	r := newRig(t, 1)
	headers := []kafka.Header{{Key: "h", Value: []byte("header")}, {Key: "null"}}
	written := r.Produce(r.topic, kafka.Record{Key: []byte("key"), Value: []byte("value"), Headers: headers})[0]
	m := r.start(func(s records) records {
		return s.Process(func(ctx context.Context, record kafka.Record) (kafka.Record, error) {
			clear(record.Key)
			clear(record.Value)
			clear(record.Headers[0].Value)
			origin, _ := flow.Origin[kafka.Record](ctx)
			if named, ok := flow.Origin[fmt.Stringer](ctx); !ok || !reflect.DeepEqual(named, origin) {
				t.Errorf("as a Stringer the origin is %#v, want the record", named)
			}
			return origin, nil
		}).Stream
	}, kafkasource.StopAtEnd()).finish()
	got := m.done.all()[0]
	if string(got.Key) != "key" || string(got.Value) != "value" || string(got.Headers[0].Value) != "header" || got.Headers[1].Value != nil ||
		got.Topic != r.topic || got.Group != r.group || got.Delivery != 1 || got.Timestamp.UnixMilli() != written.Timestamp.UnixMilli() {
		t.Errorf("got %#v, want %#v", got, written)
	}
}
