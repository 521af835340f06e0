package franz

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestThePoolHasRoomForAnyBatchAndKeepsNoSkippedRecord(t *testing.T) {
	var pool recordPool
	for n := range 1100 {
		records := pool.GetRecords(n)
		if cap(records) < n || cap(records) > max(1, 2*n) {
			t.Fatalf("room for %d records in a batch of %d", cap(records), n)
		}
		if slices.ContainsFunc(records, func(r kgo.Record) bool { return r.Value != nil }) {
			t.Fatalf("the slice for %d records holds bytes of an earlier fetch", n)
		}
		for i := range n / 2 {
			records[i] = kgo.Record{Value: []byte("skipped"), Context: t.Context()}
		}
		pool.PutRecords(records)
	}
}
