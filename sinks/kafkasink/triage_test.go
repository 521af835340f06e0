package kafkasink

import (
	"fmt"
	"slices"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestTriage(t *testing.T) {
	const (
		ok        = ck.ErrNoError
		large     = ck.ErrMsgSizeTooLarge
		invalid   = ck.ErrInvalidRecord
		innocent  = ck.ErrInvalidDifferentRecord
		purged    = ck.ErrPurgeQueue
		troubled  = ck.ErrUnknown
		batchSize = 10_000
	)
	type try struct {
		partition int32
		size      int
		code      ck.ErrorCode
	}
	for name, test := range map[string]struct {
		tries     []try
		impatient bool
		want      string
	}{
		"a lone refusal is to blame": {
			tries: []try{{0, 10, large}, {0, 10, purged}, {1, 10, invalid}},
			want:  "confirmed [] failed [0 2] suspects [] resend [1] batch 10000",
		},
		"a batch that was too large is halved": {
			tries: []try{{0, 2000, large}, {0, 2000, large}, {0, 20_000, large}},
			want:  "confirmed [] failed [2] suspects [] resend [0 1] batch 2070",
		},
		"the broker names the culprits": {
			tries: []try{{0, 10, invalid}, {0, 10, innocent}, {0, 10, invalid}},
			want:  "confirmed [] failed [0 2] suspects [] resend [1] batch 10000",
		},
		"the broker names no culprit": {
			tries: []try{{0, 10, invalid}, {0, 10, invalid}, {0, 10, purged}, {0, 10, invalid}},
			want:  "confirmed [] failed [] suspects [0 1] resend [2 3] batch 10000",
		},
		"a write that overtook is written again": {
			tries: []try{{0, 10, ok}, {0, 10, troubled}, {0, 10, ok}, {1, 10, ok}},
			want:  "confirmed [0 3] failed [] suspects [] resend [1 2] batch 10000",
		},
		"one that overtook a culprit is not": {
			tries: []try{{0, 10, large}, {0, 10, ok}},
			want:  "confirmed [1] failed [0] suspects [] resend [] batch 10000",
		},
		"a handler's trouble goes back to the run": {
			tries: []try{{0, 10, troubled}, {1, 10, purged}}, impatient: true,
			want: "confirmed [] failed [0] suspects [] resend [1] batch 10000",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var reports []report
			for i, try := range slices.Backward(test.tries) {
				r := report{write: &write{topic: new("t"), value: make([]byte, try.size), turn: uint64(i)}, partition: try.partition}
				if try.code != ok {
					r.err = ck.NewError(try.code, "", false)
				}
				reports = append(reports, r)
			}
			p := triage(reports, batchSize, !test.impatient)
			var confirmed, failed []*write
			for _, r := range p.concluded {
				if r.err == nil {
					confirmed = append(confirmed, r.write)
				} else {
					failed = append(failed, r.write)
				}
			}
			got := fmt.Sprintf("confirmed %v failed %v suspects %v resend %v batch %d",
				turns(confirmed), turns(failed), turns(p.suspects), turns(p.resend), p.batch)
			if got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func turns(writes []*write) (all []uint64) {
	for _, w := range writes {
		all = append(all, w.turn)
	}
	return all
}
