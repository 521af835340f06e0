package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/kafka"
)

// WithAdmin runs f with a short-lived admin client, under a context that ends
// after timeout. If the cluster cannot be used, the error names the cause and
// the fix: at once for a bad certificate or a refused login, otherwise after
// timeout. It matches a context error only if ctx itself ended.
func WithAdmin(ctx context.Context, c kafka.Cluster, timeout time.Duration, f func(context.Context, *ck.AdminClient) error) error {
	config, err := adminConfig(c)
	if err != nil {
		return err
	}
	// Unlike a bare admin client, a producer shows its connection errors.
	var conn connection
	p, err := openProducer(c, config, map[string]string{"debug": "broker", "log_level": "7"}, slog.New(&conn))
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		conn.watch(p, cancel)
	}()
	defer func() {
		// Closing waits for a DNS look-up in progress, however long that takes.
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			p.Close()
			<-watched
		}()
		awaitBriefly(closed)
	}()

	admin, err := ck.NewAdminClientFromProducer(p.Producer)
	if err == nil {
		err = f(callCtx, admin)
	}
	e, fromClient := errors.AsType[ck.Error](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded),
		fromClient && (e.IsTimeout() || e.Code() == ck.ErrTransport):
		err = conn.failure()
	}
	return fmt.Errorf("kafka at %s: %w", (*config)["bootstrap.servers"], p.Explain(err))
}
