package txn

import (
	"slices"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/staging"
	"github.com/eddy/eddy/kafka"
)

func sized(size int) kafka.Record { return kafka.Record{Topic: "out", Value: make([]byte, size)} }

func refusedBatch(code ck.ErrorCode, sizes ...int) (failures []failure) {
	for _, size := range sizes {
		failures = append(failures, failure{output: &staging.Output{Record: sized(size)}, err: ck.NewError(code, "", false)})
	}
	return failures
}

func TestOnlyAnOutputThatWasRefusedAloneIsBlamed(t *testing.T) {
	for name, c := range map[string]struct {
		failures []failure
		blamed   []int
		batch    int
		flushAt  int
	}{
		"alone":                 {refusedBatch(ck.ErrInvalidRecord, 10), []int{10}, 1000, -1},
		"larger than any batch": {refusedBatch(ck.ErrMsgSizeTooLarge, 1000, 2000), []int{1000, 2000}, 1000, -1},
		"too large together":    {refusedBatch(ck.ErrMsgSizeTooLarge, 100, 500), nil, 300, -1},
		"invalid together":      {refusedBatch(ck.ErrInvalidRecord, 1, 2, 3, 4), nil, 1000, 2},
		"an outage":             {refusedBatch(ck.ErrMsgTimedOut, 10), nil, 1000, -1},
	} {
		p := &Producer{sizes: newSizeLimits(map[string]string{"batch.size": "1000"})}
		var blamed []int
		for _, r := range p.judge(c.failures) {
			blamed = append(blamed, staging.Size(r.Output.Record))
		}
		flushAt := slices.IndexFunc(c.failures, func(f failure) bool { return f.output.FlushBefore })
		if !slices.Equal(blamed, c.blamed) || p.sizes.batch != c.batch || flushAt != c.flushAt {
			t.Errorf("%s: blamed %v, batch size %d, flush at %d; want %v, %d, %d", name, blamed, p.sizes.batch, flushAt, c.blamed, c.batch, c.flushAt)
		}
	}
}

func TestARefusedSizeIsRememberedUnlessRecordsAreCompressed(t *testing.T) {
	for codec, remembered := range map[string]bool{"none": true, "zstd": false} {
		p := &Producer{sizes: newSizeLimits(map[string]string{"compression.type": codec})}
		p.judge(refusedBatch(ck.ErrMsgSizeTooLarge, 500))
		if same, smaller := p.Check(sized(500)), p.Check(sized(499)); (same != nil) != remembered || smaller != nil {
			t.Errorf("%s: the same size gives %v, and a smaller one %v", codec, same, smaller)
		}
	}
}
