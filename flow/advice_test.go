package flow_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

func TestAnUnhandledFailureSaysWhyTheHandlersMissedIt(t *testing.T) {
	s := flow.Of(1)
	early := s.OnErrorResume(flow.Skip()).Named("early").Do(failOn(1))
	says(t, early.Run(t.Context()), `"early" takes only the failures of the steps before it`)
	picky := early.OnErrorResume(flow.Skip(), flow.WhenIs(io.EOF)).Named("picky")
	says(t, picky.Run(t.Context()), `"picky" declined it, or its When did not match`)
	says(t, s.Do(failOn(1)).Run(t.Context()), "uncommitted: add OnErrorResume")
}

func TestRunWarnsOfStepsWhoseResultWasDropped(t *testing.T) {
	warns := func(s runner) bool {
		var log strings.Builder
		is(t, s.Run(t.Context(), flow.Logger(slog.New(slog.NewTextHandler(&log, nil)))), nil)
		return strings.Contains(log.String(), "not part of the run")
	}
	s := flow.Of(1)
	collect(t, s)
	for _, err := range s.All(t.Context()) {
		is(t, err, nil)
	}
	equal(t, "a warning after Collect and All", warns(s), false)
	stage := s.Do(nothing)
	equal(t, "a warning without the stage", warns(s), true)
	retried := stage.RetryWithBackoff(retry.Fixed(time.Second))
	equal(t, "a warning without the retries", warns(stage), true)
	equal(t, "a warning for the whole", warns(retried), false)
}

func TestAFailureKeepsItsCauseInJSON(t *testing.T) {
	encoded, err := json.Marshal(flow.Failure{Err: io.EOF, Input: 7, Attempts: 2, Step: "do-1", Record: "orders[2]@42"})
	is(t, err, nil)
	equal(t, "JSON", string(encoded), `{"Err":"EOF","Input":7,"Origin":null,"Attempts":2,"Step":"do-1","Record":"orders[2]@42"}`)
}
