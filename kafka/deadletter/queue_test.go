package deadletter_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/kafka/kafkatest"
)

func TestFiltersSelectLetters(t *testing.T) {
	f := newFixture(t)
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	dead := []kafka.Record{
		deadLetterOf(kafka.Record{Topic: f.orders, Key: []byte("k1"), Value: []byte("a")}, "order 1 has no customer"),
		deadLetterOf(kafka.Record{Topic: f.orders, Key: []byte{}, Value: []byte("b"), Group: "email"}, "order 22 has no customer"),
		deadLetterOf(kafka.Record{Topic: f.orders, Partition: 1, Value: []byte("c"), Headers: []kafka.Header{header("tenant", "x"), header("tenant", "y")}}, "Timeout"),
		{Partition: 2, Value: []byte("d"), Headers: []kafka.Header{header("kafka_dlt-original-partition", "damaged")}},
	}
	for i := range dead {
		dead[i].Timestamp = noon.Add(time.Duration(i) * time.Minute)
	}
	f.write(dead...)

	for name, c := range map[string]struct {
		filter deadletter.Filter
		want   string
	}{
		"all":          {deadletter.Filter{}, "abcd"},
		"cause":        {deadletter.Filter{CauseID: deadletter.Parse(dead[0]).CauseID()}, "ab"},
		"group":        {deadletter.Filter{Group: "email"}, "b"},
		"key":          {deadletter.Filter{Key: []byte("k1")}, "a"},
		"empty key":    {deadletter.Filter{Key: []byte{}}, "b"},
		"header":       {deadletter.Filter{Headers: []kafka.Header{header("tenant", "x")}}, "c"},
		"other header": {deadletter.Filter{Headers: []kafka.Header{header("tenant", "z")}}, ""},
		"header name":  {deadletter.Filter{Headers: []kafka.Header{{Key: "tenant"}}}, "c"},
		"text":         {deadletter.Filter{Text: "tIMEOUT"}, "c"},
		"time":         {deadletter.Filter{Since: dead[1].Timestamp, Until: dead[3].Timestamp}, "bc"},
		"from":         {deadletter.Filter{From: deadletter.Position{Offset: 1}}, "bcd"},
		"positions":    {deadletter.Filter{At: []deadletter.Position{{Partition: 2}, {Offset: 1}, {Partition: 2}}}, "bd"},
		"state":        {in(deadletter.Replayed), ""},
	} {
		var got strings.Builder
		for _, l := range f.letters(c.filter) {
			got.Write(l.Record.Value)
		}
		if got.String() != c.want {
			t.Errorf("%s: got %q, want %q", name, got.String(), c.want)
		}
	}
}

func TestReadingAndDryRunsJoinNoGroupAndWriteNothing(t *testing.T) {
	t.Parallel()
	server := testbroker.New(t, testbroker.Config{})
	b := kafkatest.Attach(t, server.Cluster())
	f := fixture{b, t, b.TopicWithDLQ("orders", 3), ""}
	f.dlq = f.orders + ".DLQ"
	f.fill(5)
	for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.ConsumerGroupHeartbeat, kmsg.OffsetCommit, kmsg.Produce, kmsg.CreateTopics} {
		server.Fake().ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			t.Errorf("the broker got a %s request", key.Name())
			return nil, nil, false
		})
	}
	f.replay(deadletter.Filter{}, deadletter.ReplayOptions{DryRun: true}, 5, 0)
	if got, err := f.open().Discard(t.Context(), deadletter.Filter{}, deadletter.DiscardOptions{DryRun: true}); got.Done != 5 || err != nil {
		t.Errorf("Discard = %+v, %v", got, err)
	}
	if n := len(f.letters(deadletter.Filter{})); n != 5 {
		t.Errorf("%d are pending, want 5", n)
	}
}

func TestAbortedLettersAndMarkersAreNotLetters(t *testing.T) {
	f := newFixture(t)
	f.ProduceWith(f.dlq, []kafka.Record{{Value: []byte("kept")}}, kafkatest.ExplicitPartitions(), kafkatest.CommittedTransaction())
	f.ProduceWith(f.dlq, []kafka.Record{{Value: []byte("aborted")}}, kafkatest.ExplicitPartitions(), kafkatest.AbortedTransaction())
	f.WaitRecords(f.dlq, 1)
	if got := f.letters(deadletter.Filter{}); len(got) != 1 || string(got[0].Record.Value) != "kept" {
		t.Errorf("got %v", got)
	}
	for want, filter := range map[string]deadletter.Filter{
		"transaction's end": at(0, 1), "has offsets 0 to": at(0, 99), "is empty": at(1, 0), "partitions 0 to 2": at(7, 0),
	} {
		if _, err := f.open().Discard(t.Context(), filter, deadletter.DiscardOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("at %v: error %v, want %q", filter.At, err, want)
		}
	}
}

func TestDiscardedLettersStayInTheTopicAndCanStillBeReplayed(t *testing.T) {
	f := newFixture(t)
	f.fill(5)
	start := time.Now().Truncate(time.Millisecond)
	two := deadletter.Filter{At: []deadletter.Position{{Partition: 0}, {Partition: 1}}}
	if _, err := f.open().Discard(t.Context(), two, deadletter.DiscardOptions{Reason: "test orders"}); err != nil {
		t.Fatal(err)
	}
	discarded := f.letters(in(deadletter.Discarded))
	if pending := f.letters(deadletter.Filter{}); len(pending) != 3 || len(discarded) != 2 || len(f.Records(f.dlq)) != 5 {
		t.Fatalf("%d pending and %d discarded, want 3 and 2", len(pending), len(discarded))
	}
	if d := discarded[0].Decision; d.Reason != "test orders" || d.Time.Before(start) || d.To != "" {
		t.Errorf("the decision is %+v", d)
	}
	f.replay(in(deadletter.Discarded), deadletter.ReplayOptions{}, 2, 0)
	if n := len(f.letters(in(deadletter.Replayed))); n != 2 {
		t.Errorf("%d are replayed, want 2", n)
	}
}

func TestADiscardDoesNotHideAReplay(t *testing.T) {
	f := newFixture(t)
	f.fill(2)
	f.replay(at(0, 0), deadletter.ReplayOptions{}, 1, 0)
	got, err := f.open().Discard(t.Context(), in(deadletter.Pending, deadletter.Replayed), deadletter.DiscardOptions{})
	if replayed := f.letters(in(deadletter.Replayed)); err != nil || got.Done != 1 || got.Left != 1 || len(replayed) != 1 {
		t.Errorf("Discard = %+v, %v, and %d letters are still replayed; want 1 of each", got, err, len(replayed))
	}
}

func TestATopicMadeAgainDoesNotInheritDecisions(t *testing.T) {
	f := newFixture(t)
	// Kafka Connect keeps the source's timestamp, so even that can repeat.
	same := kafka.Record{Value: []byte("same"), Timestamp: time.Now()}
	f.write(same)
	old := f.open()
	if _, err := old.Discard(t.Context(), deadletter.Filter{}, deadletter.DiscardOptions{}); err != nil {
		t.Fatal(err)
	}
	f.DeleteTopic(f.dlq)
	f.CreateTopic(f.dlq, 3)
	fresh := kafkatest.Attach(t, f.Cluster()) // the first client remembers the old topic's id
	fresh.ProduceTo(f.dlq, 0, same)

	if n := len(f.letters(deadletter.Filter{})); n != 1 {
		t.Errorf("%d are pending, want 1", n)
	}
	if _, err := old.Discard(t.Context(), deadletter.Filter{}, deadletter.DiscardOptions{}); err == nil || !strings.Contains(err.Error(), "open it again") {
		t.Errorf("the old queue gave %v", err)
	}
}

func TestAQueueKeepsItsLettersAndSeesNewDecisions(t *testing.T) {
	f := newFixture(t)
	f.fill(3)
	q := f.open()
	pending := func(q *deadletter.Queue) int {
		got, err := q.Discard(t.Context(), deadletter.Filter{}, deadletter.DiscardOptions{DryRun: true})
		if err != nil {
			t.Fatal(err)
		}
		return got.Done
	}
	f.fill(6)
	for i := range int32(2) {
		f.replay(at(i, 0), deadletter.ReplayOptions{}, 1, 0)
		if got, want := pending(q), 2-int(i); got != want {
			t.Errorf("%d are pending, want %d", got, want)
		}
	}
	reopened, err := q.Reopen(t.Context())
	if err != nil || pending(reopened) != 7 {
		t.Errorf("Reopen: %v, with %d pending; want 7", err, pending(reopened))
	}
}

func TestAReplayLogOfANewerFormatIsNotGuessedAt(t *testing.T) {
	f := newFixture(t)
	f.fill(1)
	f.CreateTopic(f.dlq+".replay-log", 1)
	f.Produce(f.dlq+".replay-log", kafka.Record{Key: []byte("0@0"), Value: []byte(`{"version":2}`)})
	if got, err := f.open().Replay(t.Context(), deadletter.Filter{}, deadletter.ReplayOptions{}); got.Done != 0 || err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("Replay = %+v, %v", got, err)
	}
}
