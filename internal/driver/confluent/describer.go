//go:build cgo

package confluent

import (
	"context"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/wait"
	"github.com/eddy/eddy/kafka"
)

// openUnsubscribed returns a consumer that only asks questions, and never joins its group.
func openUnsubscribed(cluster kafka.Cluster, group string) (*consumerHandle, error) {
	properties, err := driver.AdminProperties(cluster)
	if err != nil {
		return nil, err
	}
	delete(properties, "receive.message.max.bytes") // a consumer holds it against a fetch size that was dropped
	return openConsumer(cluster, configOf(properties, ck.ConfigMap{"group.id": group, "enable.auto.commit": false}), nil)
}

// A describer is the admin client beside a consumer, on whose connections each request would wait
// behind a fetch. It rests on a consumer too. A producer has a goroutine that blocks in C ten times a
// second, as the consumer's log does, and two of those at once stop a process on two cores for 10 ms.
type describer struct {
	*consumerHandle
	admin   *ck.AdminClient
	stop    context.CancelFunc
	stopped chan struct{}
}

func openDescriber(cluster kafka.Cluster, group string) (*describer, error) {
	handle, err := openUnsubscribed(cluster, group)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	d := &describer{consumerHandle: handle, stop: stop, stopped: make(chan struct{})}
	d.admin, _ = ck.NewAdminClientFromConsumer(handle.client) // it fails only for a closed consumer
	go d.drain(ctx)
	return d, nil
}

// drain answers the client's requests for tokens. It drops its errors, which the consumer has too.
func (d *describer) drain(ctx context.Context) {
	defer close(d.stopped)
	every := 5 * time.Second
	if d.tokens != nil {
		every = 100 * time.Millisecond
	}
	for more := true; more; more = wait.For(ctx, wait.UntilBeat(every)) {
		for event := d.client.Poll(0); event != nil; event = d.client.Poll(0) {
			if _, ok := event.(ck.OAuthBearerTokenRefresh); ok {
				d.refreshToken()
			}
		}
	}
}

func (d *describer) close() {
	d.stop()
	<-d.stopped
	closeBriefly(func() { _ = d.consumerHandle.close() }) // it has nothing to commit or to leave
}
