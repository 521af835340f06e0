package kafkatest

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eddy/eddy/kafka"
)

// A ProduceOption changes how records are written. By default they are not compressed, are in
// no transaction, and go to the partition that Java's producer would choose for their key.
type ProduceOption struct {
	apply func(*produceConfig)
}

type produceConfig struct {
	explicitPartitions bool
	codec              string
	transactional      bool
	outcome            kgo.TransactionEndTry
}

// ExplicitPartitions writes each record to the partition in its Partition field.
func ExplicitPartitions() ProduceOption {
	return ProduceOption{func(c *produceConfig) { c.explicitPartitions = true }}
}

// Compression compresses batches with "gzip", "snappy", "lz4", "zstd" or "none".
// Any other codec fails the write.
func Compression(codec string) ProduceOption {
	return ProduceOption{func(c *produceConfig) { c.codec = codec }}
}

// CommittedTransaction writes the records in one transaction, whose marker takes an offset in
// each partition written.
func CommittedTransaction() ProduceOption {
	return ProduceOption{func(c *produceConfig) { c.transactional, c.outcome = true, kgo.TryCommit }}
}

// AbortedTransaction writes the records in one transaction and aborts it. They and its marker
// take offsets, but a read_committed consumer never sees them.
func AbortedTransaction() ProduceOption {
	return ProduceOption{func(c *produceConfig) { c.transactional, c.outcome = true, kgo.TryAbort }}
}

// Produce writes records to topic, in order, and returns them with the topic, partition, offset
// and timestamp that they got. A nil key, value or header value stays distinct from an empty one,
// and a zero Timestamp means now. After an error, some of the records may have been written.
func (c *Client) Produce(ctx context.Context, topic string, records []kafka.Record, opts ...ProduceOption) ([]kafka.Record, error) {
	config := produceConfig{codec: "none"}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&config)
		}
	}
	outgoing := make([]*kgo.Record, len(records))
	for i, record := range records {
		outgoing[i] = toFranz(topic, record)
	}
	if err := c.write(ctx, outgoing, config); err != nil {
		return nil, fmt.Errorf("kafkatest: produce to %q: %w", topic, err)
	}
	written := make([]kafka.Record, len(outgoing))
	for i, record := range outgoing {
		written[i] = fromFranz(record)
	}
	return written, nil
}

// write uses a producer of its own, since franz-go fixes codec and transactions per client.
func (c *Client) write(ctx context.Context, records []*kgo.Record, config produceConfig) error {
	opts, err := config.options()
	if err != nil {
		return err
	}
	producer, err := kgo.NewClient(slices.Concat(c.opts, opts, []kgo.Opt{batchLimit(records)})...)
	if err != nil {
		return err
	}
	defer producer.Close()
	// An idempotent producer ignores the context of a batch in flight.
	defer context.AfterFunc(ctx, producer.Close)()

	if config.transactional {
		if err := producer.BeginTransaction(); err != nil {
			return err
		}
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil || !config.transactional {
		return err
	}
	if err := producer.EndTransaction(ctx, config.outcome); err != nil {
		return err
	}
	return c.waitForMarkers(ctx, records)
}

// waitForMarkers waits until the end of a transaction has reached its partitions,
// which Kafka arranges only after it has answered the producer.
func (c *Client) waitForMarkers(ctx context.Context, records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	_, err := poll(ctx, "end the transaction", func() ([]int64, error) {
		stable, err := byPartition(c.admin.ListCommittedOffsets(ctx, records[0].Topic))
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if stable[record.Partition] <= record.Offset {
				return nil, fmt.Errorf("partition %d has an open transaction", record.Partition)
			}
		}
		return stable, nil
	})
	return err
}

func (c produceConfig) options() ([]kgo.Opt, error) {
	codec, ok := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}[c.codec]
	if !ok {
		return nil, fmt.Errorf("unknown codec %q: use gzip, snappy, lz4, zstd or none", c.codec)
	}
	partitioner := kgo.StickyKeyPartitioner(nil) // murmur2, as in Java
	if c.explicitPartitions {
		partitioner = kgo.ManualPartitioner()
	}
	opts := []kgo.Opt{kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(partitioner)}
	if c.transactional {
		opts = append(opts, kgo.TransactionalID("kafkatest-"+rand.Text()))
	}
	return opts, nil
}

// batchLimit stays under Kafka's default, unless a record needs more: then the broker decides.
func batchLimit(records []*kgo.Record) kgo.Opt {
	const batchOverhead, headerOverhead = 1024, 10
	limit := 512 << 10
	for _, record := range records {
		size := batchOverhead + len(record.Key) + len(record.Value)
		for _, header := range record.Headers {
			size += headerOverhead + len(header.Key) + len(header.Value)
		}
		limit = max(limit, size)
	}
	return kgo.ProducerBatchMaxBytes(int32(limit))
}

func toFranz(topic string, r kafka.Record) *kgo.Record {
	record := &kgo.Record{Topic: topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Timestamp: r.Timestamp}
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Key, Value: header.Value})
	}
	return record
}

func fromFranz(r *kgo.Record) kafka.Record {
	record := kafka.Record{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
		Key: r.Key, Value: r.Value, Timestamp: r.Timestamp, TimestampType: kafka.CreateTime,
	}
	if r.Attrs.TimestampType() == 1 {
		record.TimestampType = kafka.LogAppendTime
	}
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, kafka.Header{Key: header.Key, Value: header.Value})
	}
	return record
}
