package main

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/sources/filesource"
)

func Example() {
	main()
	// Output:
	// 2024-03-04 08:00     3 lines      3560 pence
	// 2024-03-04 09:00     2 lines       230 pence
	// 2024-03-04 10:00     1 lines      1680 pence
}

func TestASlowReadGivesTheSameTotals(t *testing.T) {
	now, lines := time.Now(), filesource.New("orders.jsonl")
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // a bubble starts in 2000, when these orders are yet to come
		var fast, slow strings.Builder
		if err := report(t.Context(), lines, &fast); err != nil {
			t.Fatal(err)
		}
		if err := report(t.Context(), lines.Via(operators.Throttle[filesource.Line](1, 3*time.Hour)), &slow); err != nil {
			t.Fatal(err)
		}
		if fast.Len() == 0 || fast.String() != slow.String() {
			t.Errorf("fast:\n%s\nslow:\n%s", &fast, &slow)
		}
	})
}

func TestALineWithoutAPriceStopsTheReport(t *testing.T) {
	lines := filesource.FromReader("bad.jsonl", strings.NewReader(`{"quantity":1,"customer":"c-1"}`))
	if err := report(t.Context(), lines, io.Discard); err == nil || !strings.Contains(err.Error(), "bad.jsonl@1") {
		t.Errorf("got %v", err)
	}
}
