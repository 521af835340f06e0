package main

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/flowtest"
)

func Example() {
	main()
	// Unordered output:
	// basket 1 was left at the till
	// basket 2 was left at the till
	// sent a reminder about basket 1
	// sent a reminder about basket 2
}

func TestDelayKeepsTheRulesOfFlow(t *testing.T) {
	flowtest.Check(t, func(s flow.Stream[int]) flow.Stream[int] { return s.Via(Delay[int](time.Minute)) }, 1, 2, 3, 4)
}

func TestElementsWaitSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		got, err := flow.Of(1, 2, 3).Via(Delay[int](time.Minute)).Collect(t.Context())
		if took := time.Since(began); err != nil || !slices.Equal(got, []int{1, 2, 3}) || took != time.Minute {
			t.Errorf("got %v after %v: %v", got, took, err)
		}
	})
}
