package client

import (
	"context"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/wait"
	"github.com/eddy/eddy/kafka"
)

// WithGroupAdmin is [WithAdmin] for calls about a consumer group, which it does not join.
// It repeats f while the group's coordinator is moving or loading.
func WithGroupAdmin(ctx context.Context, c kafka.Cluster, group string, timeout time.Duration, f func(context.Context, *ck.AdminClient) error) error {
	// The outer client only explains a failure to connect. When a group's offsets cannot be
	// fetched, librdkafka tells the client's own group of it, and crashes if there is none.
	return WithAdmin(ctx, c, timeout, func(ctx context.Context, _ *ck.AdminClient) error {
		consumer, err := openBystander(c, group)
		if err != nil {
			return err
		}
		defer closeBriefly(func() { _ = consumer.Close() }) // it has nothing to commit or to leave
		admin, err := ck.NewAdminClientFromConsumer(consumer.Consumer)
		if err != nil {
			return err
		}
		for {
			if err := f(ctx, admin); !lacksCoordinator(err) || !wait.For(ctx, recheckEvery) {
				return err
			}
		}
	})
}

// openBystander opens a consumer that is never subscribed or polled.
func openBystander(c kafka.Cluster, group string) (*Consumer, error) {
	config, err := adminConfig(c)
	if err != nil {
		return nil, err
	}
	delete(*config, "go.produce.channel.size")
	delete(*config, "receive.message.max.bytes") // a consumer holds it against a fetch size that was dropped
	consumer, s, err := open(c, config, map[string]string{"group.id": group, "enable.auto.commit": "false"}, nil, ck.NewConsumer)
	if err != nil {
		return nil, err
	}
	s.RefreshToken() // its request for the first would come with a poll
	return &Consumer{consumer, s}, nil
}

func lacksCoordinator(err error) bool {
	return HasCode(err, ck.ErrNotCoordinator, ck.ErrCoordinatorNotAvailable, ck.ErrCoordinatorLoadInProgress)
}
