package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/kafka"
)

// WithAdmin runs f with a short-lived admin client, under a context that ends
// after timeout. If the cluster cannot be used, the error names the cause and
// the fix: at once for TLS and login failures, and after timeout for a broker
// that may yet come up. It matches a context error only if ctx itself ended.
func WithAdmin(ctx context.Context, c kafka.Cluster, timeout time.Duration, f func(context.Context, *ck.AdminClient) error) error {
	config, err := adminConfig(c)
	if err != nil {
		return err
	}
	// Unlike a bare admin client, a producer shows its connection errors.
	p, err := openProducer(c, config, nil, nil)
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var trouble atomic.Pointer[ck.Error]
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		watchConnection(p, &trouble, cancel)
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
	timedOut := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || fromClient && e.IsTimeout()
	switch cause := trouble.Load(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case cause != nil && (timedOut || fromClient && e.Code() == ck.ErrTransport):
		err = p.Explain(*cause)
	case timedOut:
		err = fmt.Errorf("the broker is unreachable or too slow: no answer within %v; check Cluster.Brokers, the network, and Cluster.OAuthToken if it is set", timeout)
	default:
		err = p.Explain(err)
	}
	return fmt.Errorf("kafka at %s: %w", (*config)["bootstrap.servers"], err)
}

// watchConnection serves p's events until it closes, keeping the most telling
// error in trouble. It calls giveUp on one that waiting will not cure.
func watchConnection(p *Producer, trouble *atomic.Pointer[ck.Error], giveUp func()) {
	final := false
	for event := range p.Events() {
		switch e := event.(type) {
		case ck.OAuthBearerTokenRefresh:
			p.RefreshToken()
		case ck.Error:
			if final || e.Code() == ck.ErrAllBrokersDown && trouble.Load() != nil {
				continue
			}
			trouble.Store(&e)
			if final = e.Code() == ck.ErrSsl || e.Code() == ck.ErrAuthentication || Classify(e) == Fatal; final {
				giveUp()
			}
		}
	}
}
