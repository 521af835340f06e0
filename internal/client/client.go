package client

import (
	"fmt"
	"log/slog"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/kafka"
)

// Consumer is the client's consumer with eddy's set-up. Whoever polls it calls
// RefreshToken for each ck.OAuthBearerTokenRefresh, and passes errors through
// Explain before showing them.
type Consumer struct {
	*ck.Consumer
	*support
}

// NewConsumer opens a consumer with [ConsumerConfig] and, on top and unchecked,
// extra. It does not wait for a broker. A nil log discards the client's log.
func NewConsumer(c kafka.Cluster, group string, extra map[string]string, log *slog.Logger) (*Consumer, error) {
	config, err := ConsumerConfig(c, group)
	if err != nil {
		return nil, err
	}
	consumer, s, err := open(c, config, extra, log, ck.NewConsumer)
	if err != nil {
		return nil, err
	}
	return &Consumer{consumer, s}, nil
}

// Close leaves the group and ends the consumer's goroutines. It runs the
// rebalance callback, and must be called from the polling goroutine.
func (c *Consumer) Close() error {
	defer c.stopLog()
	c.stopTokens()
	return c.Explain(c.Consumer.Close())
}

// Producer is the client's producer with eddy's set-up. Whoever drains its
// Events calls RefreshToken for each ck.OAuthBearerTokenRefresh, and passes
// errors through Explain before showing them.
type Producer struct {
	*ck.Producer
	*support
}

// NewProducer opens a producer with [ProducerConfig] and, on top and unchecked,
// extra. It does not wait for a broker. A nil log discards the client's log.
func NewProducer(c kafka.Cluster, extra map[string]string, log *slog.Logger) (*Producer, error) {
	config, err := ProducerConfig(c)
	if err != nil {
		return nil, err
	}
	return openProducer(c, config, extra, log)
}

func openProducer(c kafka.Cluster, config *ck.ConfigMap, extra map[string]string, log *slog.Logger) (*Producer, error) {
	producer, s, err := open(c, config, extra, log, ck.NewProducer)
	if err != nil {
		return nil, err
	}
	return &Producer{producer, s}, nil
}

// Close drops queued records without a report, closes Events, and ends the
// producer's goroutines. Events must be drained until then.
func (p *Producer) Close() {
	p.stopTokens()
	p.Producer.Close()
	p.stopLog()
}

func open[H tokenTaker](c kafka.Cluster, config *ck.ConfigMap, extra map[string]string, log *slog.Logger,
	create func(*ck.ConfigMap) (H, error),
) (H, *support, error) {
	s := newSupport(c)
	override(*config, extra)
	(*config)["go.logs.channel.enable"] = true
	(*config)["go.logs.channel"] = s.logs
	handle, err := create(config)
	if err != nil {
		return handle, nil, fmt.Errorf("kafka: the client refused its settings: %s; correct Cluster.Properties, which takes librdkafka's names and values",
			s.secrets.Scrub(err.Error()))
	}
	s.start(handle, log)
	return handle, s, nil
}
