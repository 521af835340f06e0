package drivertest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/kafkatest"
)

// A transactor is a group's member, and a transactional producer under the group's name.
type transactor struct {
	driver.Txn
	t              *testing.T
	broker         *kafkatest.Broker
	cluster        kafka.Cluster
	member         *reader
	in, out, group string
}

func newTransactor(t *testing.T, broker *kafkatest.Broker, client Client, properties ...string) *transactor {
	t.Helper()
	x := &transactor{t: t, broker: broker, in: broker.Topic("in", 1), out: broker.Topic("out", 1), group: broker.Name("g")}
	x.cluster = client.On(broker.Cluster(), properties...)
	x.join()
	x.Txn = x.takeID(x.cluster)
	return x
}

func (x *transactor) join() {
	x.t.Helper()
	x.member = newReader(x.t, x.cluster, driver.ConsumerConfig{Group: x.group}).join(x.in, nil)
	x.member.until("joined", func() bool { return len(x.member.owned) == 1 })
}

// rejoin makes the generation of earlier transactions stale.
func (x *transactor) rejoin() {
	x.t.Helper()
	x.member.close()
	x.join()
}

func (x *transactor) takeID(cluster kafka.Cluster) driver.Txn {
	x.t.Helper()
	txn, err := open.Txn(x.t.Context(), cluster, x.group, nil)
	testkit.Must(x.t, err)
	x.t.Cleanup(txn.Close)
	return txn
}

// transaction commits offset, unless that is 0, and writes the values.
func (x *transactor) transaction(offset int64, values ...string) (tx driver.Transaction) {
	x.t.Helper()
	if offset > 0 {
		var err error
		tx.Generation, err = x.member.Generation()
		testkit.Must(x.t, err)
		tx.Commits = map[driver.TopicPartition]driver.Commit{first(x.in): {Position: driver.Position{Offset: offset, Epoch: driver.Unknown}, Metadata: "notes"}}
	}
	for _, value := range values {
		tx.Outputs = append(tx.Outputs, &driver.Output{Record: kafka.Record{Topic: x.out, Partition: driver.AnyPartition, Key: []byte("k"), Value: []byte(value)}})
	}
	return tx
}

func (x *transactor) commit(offset int64, values ...string) {
	x.t.Helper()
	testkit.Must(x.t, x.Commit(x.t.Context(), x.transaction(offset, values...)).Err)
}

func (x *transactor) wantAbort(tx driver.Transaction) error {
	x.t.Helper()
	result := x.Commit(x.t.Context(), tx)
	if result.Err == nil || result.InDoubt || driver.Classify(result.Err) == driver.Fatal {
		x.t.Fatalf("the result is %+v, want an abort", result)
	}
	return result.Err
}

func (x *transactor) wantVisible(offset int64, values ...string) {
	x.t.Helper()
	testkit.Equal(x.t, "the commit's metadata", x.broker.WaitCommit(x.group, x.in, 0, offset).Metadata, "notes")
	var got []string
	for _, r := range x.broker.WaitRecords(x.out, len(values)) {
		got = append(got, string(r.Value))
	}
	testkit.Equal(x.t, "the outputs", got, values)
}

// awaitTimeout returns once the broker has given up on the open transaction.
func (x *transactor) awaitTimeout() {
	client, err := kgo.NewClient(kgo.SeedBrokers(x.cluster.Brokers))
	testkit.Must(x.t, err)
	defer client.Close()
	testkit.Eventually(x.t, "the transaction to time out", func() bool {
		response, err := (&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.group}}).RequestWith(x.t.Context(), client)
		return err == nil && slices.Contains([]string{"Empty", "CompleteAbort"}, response.TransactionStates[0].State)
	})
}

func TestATransactionCommitsOutputsOrOffsetsOrBoth(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client Client, properties string) {
		x := newTransactor(t, kafkatest.New(t), client, properties)
		x.commit(1)
		x.wantVisible(1)
		x.commit(2, "a", "b")
		x.commit(0, "c")
		x.commit(0)
		x.wantVisible(2, "a", "b", "c")
		x.commit(3)
		x.commit(4, "d")
		x.wantVisible(4, "a", "b", "c", "d")
	})
}

func TestATransactionsOutputsGoWhereTheyAreMeantTo(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		x := newTransactor(t, kafkatest.New(t), client)
		x.out = x.broker.Topic("wide", 5)
		tx := x.transaction(0, "keyed", "placed")
		want := kafka.Record{Topic: x.out, Partition: 4, Value: []byte("placed"), Timestamp: time.UnixMilli(time.Now().UnixMilli() - 5000), Headers: []kafka.Header{{Key: "h", Value: []byte("v")}}}
		tx.Outputs[1].Record = want
		testkit.Must(t, x.Commit(t.Context(), tx).Err)
		byJava := x.broker.Produce(x.broker.Topic("twin", 5), kafka.Record{Key: []byte("k")})[0].Partition
		for _, r := range x.broker.WaitRecords(x.out, 2) {
			if r.Key != nil {
				testkit.Equal(t, "the key's partition", r.Partition, byJava)
			} else if r.Partition != 4 || !r.Timestamp.Equal(want.Timestamp) || len(r.Headers) != 1 {
				t.Errorf("read %+v, want %+v", r, want)
			}
		}
	})
}

func TestAnUnwantedTransactionLeavesNothing(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		x := newTransactor(t, kafkatest.New(t), client)
		for _, tx := range []driver.Transaction{x.transaction(7, "no"), x.transaction(8), x.transaction(0, "no")} {
			tx.Wanted = func() bool { return false }
			_ = x.wantAbort(tx) // any error will do
		}
		x.commit(0, "yes")
		commits, err := x.member.Admin().Commits(t.Context(), x.group)
		testkit.Must(t, err)
		testkit.Equal(t, "commits", len(commits), 0)
		x.commit(1)
		x.wantVisible(1, "yes")
	})
}

func TestAStaleGenerationAbortsItsTransaction(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		x := newTransactor(t, kafkatest.New(t), client)
		stale := x.transaction(7, "stale")
		x.rejoin()
		if err := x.wantAbort(stale); !driver.IsRebalancing(err) {
			t.Errorf("the error is %v", err)
		}
		x.commit(1, "fresh")
		x.wantVisible(1, "fresh")
	})
}

// librdkafka drops the requests that it has not sent yet, and with them their sequence numbers.
func TestOutputsThatAnAbortLeftUnsentCostNoLaterTransaction(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		server := testbroker.New(t, testbroker.Config{})
		x, fake := newTransactor(t, kafkatest.Attach(t, server.Cluster()), client), server.Fake()
		const partitions = 8
		x.out = x.broker.Topic("wide", partitions)
		toAll := func(offset int64, value string) driver.Transaction {
			tx := x.transaction(offset, slices.Repeat([]string{value}, partitions)...)
			for i := range int32(partitions) {
				tx.Outputs[i].Record.Partition = i
			}
			return tx
		}
		testkit.Must(t, x.Commit(t.Context(), toAll(1, "kept")).Err)

		// The offsets are refused while one output is in flight, and another waits behind it.
		for _, key := range []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit} {
			fake.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				fake.SleepControl(func() { time.Sleep(10 * time.Millisecond) })
				return nil, nil, false
			})
		}
		stale := toAll(99, "stale")
		x.rejoin()
		var newEpoch atomic.Bool
		fake.ControlKey(kmsg.InitProducerID.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			newEpoch.Store(true)
			return nil, nil, false
		})
		// librdkafka's threads race for that output, so this goes on until it has had a gap to close.
		commits := 1
		for commits == 1 || kafka.Client(client) == kafka.Confluent && !newEpoch.Load() {
			if commits++; commits > 100 {
				t.Skip("no abort left a gap")
			}
			_ = x.wantAbort(stale) // any error will do
			testkit.Must(t, x.Commit(t.Context(), toAll(int64(commits), "kept")).Err)
		}
		x.wantVisible(int64(commits), slices.Repeat([]string{"kept"}, commits*partitions)...)
	})
}

func TestASuccessorFencesItsPredecessorForGood(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		for _, when := range []string{"idle", "idle without commits", "idle without outputs", "about to commit", "timed out"} {
			t.Run(when, func(t *testing.T) {
				t.Parallel()
				timeout := map[bool]string{true: "transaction.timeout.ms=6000"}[when == "timed out"]
				x := newTransactor(t, kafkatest.New(t), client, timeout)
				old, tx := x.Txn, x.transaction(7, "old")
				takeOver := func() bool { x.Txn = x.takeID(Client(kafka.DefaultClient).On(x.broker.Cluster())); return true }
				switch when {
				case "about to commit":
					tx.Wanted = takeOver
				case "timed out":
					tx.Wanted = func() bool { x.awaitTimeout(); return takeOver() }
				case "idle without commits":
					tx.Commits = nil
				case "idle without outputs":
					tx.Outputs = nil
				}
				if tx.Wanted == nil {
					takeOver()
				}
				for range 2 {
					if err := old.Commit(t.Context(), tx).Err; !errors.Is(err, driver.ErrFenced) || driver.Classify(err) != driver.Fatal {
						t.Fatalf("the predecessor's error is %v", err)
					}
				}
				x.commit(0, "new")
				testkit.Equal(t, "the first output", string(x.broker.WaitRecords(x.out, 1)[0].Value), "new")
			})
		}
	})
}

func TestATakeoverIsSeenInAnErrorThatWasScrubbed(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		x := newTransactor(t, kafkatest.New(t), client, "sasl.password=the,producer,epoch")
		x.takeID(x.cluster)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		if err := x.Commit(ctx, x.transaction(7)).Err; !errors.Is(err, driver.ErrFenced) || ctx.Err() != nil {
			t.Errorf("the error is %v, and that of the context %v", err, ctx.Err())
		}
	})
}

func TestATimedOutTransactionIsNoTakeover(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		x := newTransactor(t, kafkatest.New(t), client, "transaction.timeout.ms=6000")
		late := x.transaction(7, "late")
		late.Wanted = func() bool { x.awaitTimeout(); return true }
		if err := x.Commit(t.Context(), late).Err; err == nil || driver.Classify(err) == driver.Fatal {
			t.Fatalf("the error is %v", err)
		}
		x.commit(1, "in time")
		x.wantVisible(1, "in time")
	})
}

var keyless = []byte("a record without a key")

// brokerThatWantsKeys refuses the keyless record on a compacted topic, which kfake would take.
func brokerThatWantsKeys(t *testing.T) *kafkatest.Broker {
	t.Helper()
	if _, external, _ := testbroker.External(testbroker.Config{}); external {
		return kafkatest.New(t)
	}
	server := testbroker.New(t, testbroker.Config{})
	server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.InvalidRecord, Count: -1, When: func(r kmsg.Request) bool {
		return bytes.Contains(r.AppendTo(nil), keyless)
	}})
	return kafkatest.Attach(t, server.Cluster())
}

func TestARefusedOutputIsFoundAmongOthers(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		for name, c := range map[string]struct {
			config kafkatest.TopicOption
			spoil  func(*kafka.Record)
		}{
			"too large":  {kafkatest.TopicConfig("max.message.bytes", "2000"), func(r *kafka.Record) { r.Value = bytes.Repeat([]byte("x"), 3000) }},
			"unsendable": {kafkatest.TopicConfig("cleanup.policy", "delete"), func(r *kafka.Record) { r.Headers = []kafka.Header{{Key: "a\x00b"}} }},
			"invalid":    {kafkatest.TopicConfig("cleanup.policy", "compact"), func(r *kafka.Record) { r.Key, r.Value = nil, keyless }},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				x := newTransactor(t, brokerThatWantsKeys(t), client)
				x.out = x.broker.Topic("strict", 1, c.config)
				var values []string
				for i := range 200 {
					values = append(values, strconv.Itoa(i))
				}
				tx := x.transaction(1, values...)
				for i, output := range tx.Outputs {
					output.Record.Key = []byte(values[i])
				}
				culprit := tx.Outputs[77]
				c.spoil(&culprit.Record)

				var result driver.Result
				for try := 0; try == 0 || result.Err != nil; try++ {
					if result = x.Commit(t.Context(), tx); try > 30 || result.InDoubt || driver.Classify(result.Err) == driver.Fatal {
						t.Fatalf("try %d ended in %+v", try, result)
					}
					if len(result.Refused) > 0 {
						testkit.Equal(t, "the refused outputs", slices.Collect(maps.Keys(result.Refused)), []int{77})
						testkit.Equal(t, "the class", driver.Classify(result.Refused[77]), driver.RecordSpecific)
						tx.Outputs = slices.Delete(tx.Outputs, 77, 78)
					}
				}
				x.wantVisible(1, slices.Delete(values, 77, 78)...)
				testkit.Equal(t, "whether Check knows", driver.IsTooLarge(x.Check(culprit.Record)), name == "too large")
			})
		}
	})
}

func TestTransactionsGoOnAfterABrokersRestart(t *testing.T) {
	Each(t, func(t *testing.T, client Client) {
		x := newTransactor(t, kafkatest.New(t, kafkatest.Restartable()), client)
		// Without offsets: after those, a restart can hang librdkafka for good, and this suite allows no leak.
		x.commit(0, "before")
		interrupted := x.transaction(0, "during")
		interrupted.Wanted = func() bool { x.broker.Restart(); return false }
		_ = x.wantAbort(interrupted) // any error will do

		x.broker.Stop()
		results := make(chan driver.Result)
		after := x.transaction(0, "after")
		go func() { results <- x.Commit(t.Context(), after) }()
		x.broker.Restart()
		if result := <-results; result.Err != nil {
			testkit.Equal(t, "in doubt", result.InDoubt, false)
			x.commit(0, "after")
		}
		testkit.Eventually(t, "offsets to be committed", func() bool {
			x.member.poll()
			_, err := x.member.Generation()
			return err == nil && x.Commit(t.Context(), x.transaction(2)).Err == nil
		})
		x.wantVisible(2, "before", "after")
	})
}
