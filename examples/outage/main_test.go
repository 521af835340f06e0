package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestTheBreakerSavesTheOrdersThatRetriesLose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil {
			t.Fatal(err)
		}
		// Orders 0 to 50 come before the outage, and the last gives up at 3.34 s.
		want := "retries alone: 51 charged, 249 dead letters\nwith a breaker: 300 charged, 0 dead letters\n"
		if out.String() != want {
			t.Errorf("got:\n%swant:\n%s", out.String(), want)
		}
	})
}
