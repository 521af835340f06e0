package interop

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
)

var (
	errDown = errors.New("still down")
	// chainDelays are those of the chains in Peer.java.
	chainDelays = []time.Duration{time.Second, 2 * time.Second, 2 * time.Second}
)

func fail(context.Context, kafka.Record) error { return errDown }

// start runs a pipeline until the test ends.
func start(t *testing.T, pipeline flow.Stream[kafka.Record]) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := pipeline.Run(t.Context(), flow.Logger(slog.New(slog.NewTextHandler(t.Output(), nil)))); !errors.Is(err, context.Canceled) {
			t.Errorf("Run returned %v", err)
		}
	}()
	t.Cleanup(func() { <-done })
}

// sameRecord checks that got has the position, time and bytes of want.
func sameRecord(t *testing.T, got, want kafka.Record) {
	t.Helper()
	equal(t, "position", got.String(), want.String())
	equal(t, "timestamp", got.Timestamp.UnixMilli(), want.Timestamp.UnixMilli())
	equal(t, "timestamp type", got.TimestampType, kafka.CreateTime)
	equal(t, "key", got.Key, want.Key)
	equal(t, "value", got.Value, want.Value)
	equal(t, "headers", got.Headers, want.Headers)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
