package interop

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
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
	testkit.Equal(t, "position", got.String(), want.String())
	testkit.Equal(t, "timestamp", got.Timestamp.UnixMilli(), want.Timestamp.UnixMilli())
	testkit.Equal(t, "timestamp type", got.TimestampType, kafka.CreateTime)
	testkit.Equal(t, "key", got.Key, want.Key)
	testkit.Equal(t, "value", got.Value, want.Value)
	testkit.Equal(t, "headers", got.Headers, want.Headers)
}
