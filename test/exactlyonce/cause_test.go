package exactlyonce

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/kafka"
)

func TestLosingARightStopsTheRun(t *testing.T) {
	t.Parallel()
	for key, refusal := range map[kmsg.Key]*kerr.Error{
		kmsg.AddPartitionsToTxn: kerr.TopicAuthorizationFailed,
		kmsg.Produce:            kerr.TopicAuthorizationFailed,
		kmsg.AddOffsetsToTxn:    kerr.GroupAuthorizationFailed,
		kmsg.TxnOffsetCommit:    kerr.GroupAuthorizationFailed,
	} {
		t.Run(key.Name(), func(t *testing.T) {
			t.Parallel()
			j, server := newFaultyJob(t, testbroker.Config{})
			// The outputs are still queued when the refusal comes, so the client purges them.
			j.cluster.Properties["linger.ms"] = "300"
			j.feed(100)
			run := start(t, j.publish(j.numbers("")))
			j.wantEachOnce()

			fault := kfake.Fault{Keys: []kmsg.Key{key}, Err: refusal, Count: -1}
			if key == kmsg.Produce {
				fault.Topic = j.out
			}
			refusals := server.Fake().Fault(fault)
			j.feed(100)
			select {
			case err := <-run.result:
				if err == nil || !strings.Contains(err.Error(), "not authorized") {
					t.Errorf("Run returned %v, want an error about authorization", err)
				}
			case <-time.After(30 * time.Second):
				t.Errorf("the run goes on after %d refusals", refusals.Hits())
			}
		})
	}
}

func TestARefusedDeadLetterStopsTheRunWithItsRecordUncommitted(t *testing.T) {
	t.Parallel()
	j, server := newFaultyJob(t, testbroker.Config{})
	server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: j.in + ".DLQ", Err: kerr.InvalidRecord, Count: -1})
	j.ProduceTo(j.in, 0, kafka.Record{Value: []byte("no number")})
	select {
	case err := <-start(t, j.publish(j.numbers(""))).result:
		if err == nil || !strings.Contains(err.Error(), j.in+"[0]@0") {
			t.Errorf("Run returned %v, want an error that names the record", err)
		}
	case <-time.After(30 * time.Second):
		t.Error("the run goes on")
	}
	if got := j.Committed(j.group, j.in, 0); got.Offset > 0 {
		t.Errorf("the commit is at %d", got.Offset)
	}
}
