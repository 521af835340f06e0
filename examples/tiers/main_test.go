package main

import (
	"context"
	"strings"
	"testing"
	"time"
)

func TestEachParcelEndsInItsTier(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out); err != nil {
		t.Fatal(err)
	}
	for phrase, want := range map[string]int{
		"healthy   delivery 1, call  1: booked": 1,
		"blip      delivery 1, call  3: booked": 1,
		"outage    delivery 3, call  8: booked": 1,
		"hopeless  delivery":                    12,
		"retry-0 holds 2":                       1,
		"retry-1 holds 2":                       1,
		"retry-2 holds 1":                       1,
		"booked holds 3":                        1,
		"parcels.DLQ holds 2":                   1,
		"malformed after attempt 1: decode":     1,
		"after attempt 12: the courier is down": 1,
	} {
		if got := strings.Count(out.String(), phrase); got != want {
			t.Errorf("%q appears %d times, want %d, in:\n%s", phrase, got, want, &out)
		}
	}
}
