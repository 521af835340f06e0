package franz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/kafka"
)

// pollBytes is about how much one Poll returns.
const pollBytes = 128 << 10

// undecodable matches the client's errors of decoding, which have no type.
var undecodable = regexp.MustCompile(`crc|magic|decompress|encoded length|not enough data|invalid (record batch|compressed)|unknown attributes`)

// A fetcher reads partitions without a group. It belongs to the poller.
type fetcher struct {
	admin     admin
	client    *kgo.Client
	fail      func(error)
	prober    *prober
	unpacker  *unpacker
	roundTrip *roundTrip
	// lends is true if the records may keep the client's bytes.
	lends bool
	// leastBytes is how large the properties want a fetch to be, however near the broker.
	leastBytes int32
	// partitionBytes is the most to fetch of one partition.
	partitionBytes int32
	// keptBytes is how much the paused partitions may keep together.
	keptBytes int
	cursors   map[driver.TopicPartition]*cursor
	// pending are returned before anything that the client has. None lies in the buffer of a fetch.
	pending []driver.Batch
	// withheld are resumed, but not in the client, as they may be paused again before nothing is pending.
	withheld []driver.TopicPartition
	// recordBytes is the mean size of the last records, or 0.
	recordBytes int

	// These are of the last Poll, and are reused by the next.
	batches []driver.Batch
	records []kafka.Record
	// resumed are the partitions whose batches of the last Poll no longer lead up to their cursors.
	resumed []driver.TopicPartition
}

// A cursor is a partition that the client was given.
type cursor struct {
	// next is where the client goes on.
	next   driver.Position
	paused bool
	// unsure is true if the client may not be at next, so that only a seek resumes there.
	unsure bool
	// clamps is true if the client was given next before it knew the partition, and has returned
	// nothing since. If next lies beyond the log it may then go to the end, past records that exist.
	clamps bool
	// kept lies before next, and is wanted after the pause.
	kept tail
	// atEnd is true if the last batch said so, and heard is when that batch came or fetching began.
	atEnd bool
	heard time.Time
	// behind is true if the last fetch stopped short of the end.
	behind bool
}

func newFetcher(conn *connector, mail *mailbox, fail func(error)) (*fetcher, error) {
	uncommitted := conn.choice("isolation.level", "read_committed", "read_uncommitted") == "read_uncommitted"
	isolation, reset := kgo.ReadCommitted(), kgo.NewOffset().AtStart()
	if uncommitted {
		isolation = kgo.ReadUncommitted()
	}
	if conn.choice("auto.offset.reset", "earliest", "smallest", "beginning", "latest", "largest", "end", "error") == "error" {
		reset = kgo.NoResetOffset()
	}
	fetchBytes := conn.number("fetch.max.bytes", min(max(1<<10, min(conn.number("queued.max.messages.kbytes", 0), 50<<10))<<10, conn.readBytes()))
	unpacker, partitionBytes := newUnpacker(int(fetchBytes)), conn.number("fetch.message.max.bytes", 1<<20)
	minBytes, trip := conn.number("fetch.min.bytes", 1), new(roundTrip)
	opts := []kgo.Opt{
		kgo.FetchIsolationLevel(isolation), kgo.ConsumeResetOffset(reset),
		// A partition that ends in a marker would otherwise never be read to its end.
		kgo.KeepControlRecords(),
		// Within a session the broker chooses the order of partitions, and not every broker lets them take turns.
		kgo.DisableFetchSessions(),
		kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(partitionBytes),
		kgo.WithDecompressor(unpacker), kgo.WithHooks(unpacker, trip), kgo.WithPools(new(recordPool)),
		kgo.FetchMinBytes(minBytes),
		kgo.FetchMaxWait(max(conn.millis("fetch.wait.max.ms", 100*time.Millisecond), 10*time.Millisecond)),
	}
	if !conn.flag("check.crcs", true) {
		opts = append(opts, kgo.DisableFetchCRCValidation())
	}
	client, err := conn.newClient(opts...)
	if err != nil {
		return nil, err
	}
	f := &fetcher{
		admin: admin{conn, client}, client: client, fail: fail, unpacker: unpacker, partitionBytes: partitionBytes,
		roundTrip: trip, leastBytes: max(conn.number("fetch.max.bytes", 0), partitionBytes, minBytes),
		keptBytes: int(fetchBytes) / 2, cursors: map[driver.TopicPartition]*cursor{},
	}
	f.prober = newProber(f, mail, uncommitted)
	return f, nil
}

func (f *fetcher) close() {
	f.prober.close()
	f.client.Close()
}

// Resting is never true: the client rotates the partitions of a fetch.
func (*fetcher) Resting(driver.TopicPartition) bool { return false }

func (f *fetcher) seek(to map[driver.TopicPartition]driver.Position) {
	f.drop(slices.Collect(maps.Keys(to)))
	starts := map[string]map[int32]kgo.Offset{}
	for id, position := range to {
		c, start := &cursor{next: position}, kgo.NewOffset().AtStart()
		if position.Offset != driver.Unknown {
			leader, _, _ := f.client.PartitionLeader(id.Topic, id.Partition)
			c.clamps = leader < 0 && position.Epoch == driver.Unknown
			start = start.At(position.Offset).WithEpoch(position.Epoch)
		}
		if starts[id.Topic] == nil {
			starts[id.Topic] = map[int32]kgo.Offset{}
		}
		starts[id.Topic][id.Partition], f.cursors[id] = start, c
	}
	f.client.AddConsumePartitions(starts)
}

// seekAgain undoes a clamp. A client that knows the partition moves from beyond its end to its start.
func (f *fetcher) seekAgain(id driver.TopicPartition) {
	f.seek(map[driver.TopicPartition]driver.Position{id: f.cursors[id].next})
	f.cursors[id].heard = time.Now()
}

// drop takes partitions from the client. That is also the one seek that works in every state of a partition.
func (f *fetcher) drop(partitions []driver.TopicPartition) {
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(id driver.TopicPartition) bool { return f.cursors[id] == nil })
	for _, id := range partitions {
		delete(f.cursors, id)
	}
	f.pending = slices.DeleteFunc(f.pending, func(b driver.Batch) bool { return f.cursors[b.TopicPartition] == nil })
	f.client.RemoveConsumePartitions(byTopic(slices.Values(partitions)))
}

func (f *fetcher) forget(topic string) {
	f.drop(slices.DeleteFunc(slices.Collect(maps.Keys(f.cursors)), func(id driver.TopicPartition) bool { return id.Topic != topic }))
	f.client.PurgeTopicsFromClient(topic)
}

func (f *fetcher) forgetBatches() {
	clear(f.records)
	clear(f.batches)
	f.records, f.batches, f.resumed = f.records[:0], f.batches[:0], f.resumed[:0]
}

// take returns what is there now.
func (f *fetcher) take(limit int) []driver.Batch {
	if len(f.pending) == 0 {
		f.fetchWithheld()
		return f.read(nil, limit) //nolint:staticcheck // That is how the client is told not to wait.
	}
	b := f.pending[0]
	if len(b.Records) > limit {
		f.pending[0].Records = b.Records[limit:]
		b.Records, b.Next.Offset, b.AtEnd = b.Records[:limit], b.Records[limit].Offset, false
	} else {
		f.pending = slices.Delete(f.pending, 0, 1)
	}
	f.batches = append(f.batches, b)
	return f.batches
}

func (f *fetcher) read(ctx context.Context, limit int) []driver.Batch {
	if f.recordBytes == 0 {
		limit = 1
	}
	limit = max(1, min(limit, pollBytes/max(1, f.recordBytes)))
	// No batch's records may move while later ones are added.
	f.records = slices.Grow(f.records, limit)
	fetchBytes := f.unpacker.nextFetch(max(f.roundTrip.usefulFetch(), int64(f.leastBytes)))
	f.client.UpdateFetchMaxBytes(fetchBytes, min(fetchBytes, f.partitionBytes))
	fetches := f.client.PollRecords(ctx, limit)
	// The client tells of a cut after the records that it has fetched from there.
	fetches.EachError(f.report)
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				f.add(&topic, &topic.Partitions[i])
			}
		}
	}
	fetches.EachRecord((*kgo.Record).Recycle)
	if len(f.records) > 0 {
		size := 0
		for i := range f.records {
			size += driver.Size(&f.records[i])
		}
		f.recordBytes = 1 + size/len(f.records)
		touchKeys(f.records)
	}
	f.prober.review()
	return f.batches
}

func (f *fetcher) add(topic *kgo.FetchTopic, p *kgo.FetchPartition) {
	id := driver.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
	c := f.cursors[id]
	if c == nil || len(p.Records) == 0 {
		return
	}
	if first := p.Records[0].Offset; c.clamps && first < c.next.Offset && first > p.LogStartOffset {
		f.seekAgain(id)
		return
	}
	c.clamps = false
	end := p.LastStableOffset
	if f.prober.uncommitted || end < 0 {
		end = p.HighWatermark
	}
	for rest := p.Records; len(rest) > 0; {
		first, epoch := len(f.records), rest[0].LeaderEpoch
		for ; len(rest) > 0 && rest[0].LeaderEpoch == epoch; rest = rest[1:] {
			if c.next = (driver.Position{Offset: rest[0].Offset + 1, Epoch: epoch}); !rest[0].Attrs.IsControl() {
				f.records = f.records[:len(f.records)+1]
				r := &f.records[len(f.records)-1]
				if fillRecord(r, rest[0]); !f.lends {
					driver.CopyBytes(r)
				}
			}
		}
		c.atEnd = c.next.Offset >= end
		f.batches = append(f.batches, driver.Batch{
			TopicPartition: id, Records: slices.Clip(f.records[first:]), Borrowed: f.lends, Next: c.next,
			Start: p.LogStartOffset, End: end, AtEnd: c.atEnd,
		})
	}
	c.heard, c.behind = time.Now(), !c.atEnd
}

func (f *fetcher) report(topic string, partition int32, err error) {
	id := driver.TopicPartition{Topic: topic, Partition: partition}
	if loss, cut := errors.AsType[*kgo.ErrDataLoss](err); cut {
		// The news may be from before the last seek.
		if c := f.cursors[id]; c != nil && loss.ResetTo < c.next.Offset {
			c.next, c.atEnd, c.unsure = driver.Position{Offset: loss.ResetTo, Epoch: driver.Unknown}, false, true
			f.batches = append(f.batches, driver.Batch{TopicPartition: id, Next: c.next, Start: driver.Unknown, End: driver.Unknown})
		}
		return
	}
	if isEnded(err) || errors.Is(err, errUnpackedEnough) {
		return
	}
	outside := errors.Is(err, kerr.OffsetOutOfRange)
	e, _ := errors.AsType[*driver.Error](f.admin.explain(err))
	if outside {
		e.Code = driver.OutsideLog
	} else if e.Code == driver.Other && undecodable.MatchString(err.Error()) {
		e.Code = driver.Unreadable
	}
	if id.Topic == "" {
		f.fail(e)
	} else {
		f.fail(fmt.Errorf("%s: %w", id, e))
	}
}
