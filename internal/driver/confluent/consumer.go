//go:build cgo

package confluent

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/confluent/internal/turns"
	"github.com/eddy/eddy/kafka"
)

const (
	rejoinPause = 2 * time.Second
	// toolGroup is for a consumer without a group: the client wants one, even if it never joins.
	toolGroup = "eddy-tool"
)

// A consumer belongs to the poller, apart from its calls in offsets.go: the client crashes
// if Close runs beside Poll, and repeats records if another goroutine pauses.
type consumer struct {
	*consumerHandle
	describer *describer
	// The handle may be replaced until the first assignment, at rejoinAt.
	reopen   func() (*consumerHandle, error)
	rejoinAt time.Time
	joined   bool

	topics  []string
	on      driver.Rebalances
	cursors map[driver.TopicPartition]*cursor
	// assigning holds the partitions that the callback is being told of. The client has not got them yet.
	assigning []driver.TopicPartition
	grouped   bool
	eviction  evictionWatch

	rotation *turns.Rotation
	reviewed time.Time
	// unsettled is true while the client is not as the cursors want it.
	unsettled bool
	// failure ends a Poll, and is returned by the first that has no batches.
	failure error

	polling bool
	// These are of the last Poll, and are reused by the next.
	batches []driver.Batch
	records []kafka.Record
	last    *cursor // of the last batch
}

// NewConsumer implements [driver.Driver].
func (Driver) NewConsumer(cluster kafka.Cluster, config driver.ConsumerConfig) (driver.Consumer, error) {
	properties, err := config.Properties(cluster)
	if err != nil {
		return nil, err
	}
	c := &consumer{
		reopen:  func() (*consumerHandle, error) { return openConsumer(cluster, consumerConfig(properties), config.Log) },
		grouped: config.Group != "", cursors: map[driver.TopicPartition]*cursor{}, rotation: turns.New(fetchBytes(properties)),
	}
	c.eviction.static = properties["group.instance.id"] != ""
	if c.consumerHandle, err = c.reopen(); err != nil {
		return nil, err
	}
	if c.describer, err = openDescriber(cluster, cmp.Or(config.Group, toolGroup)); err != nil {
		_ = c.close() // it has done nothing yet
		return nil, err
	}
	return c, nil
}

func consumerConfig(properties driver.Properties) ck.ConfigMap {
	config := configOf(properties, ck.ConfigMap{
		"group.id": toolGroup,
		// By default a full queue stops fetching for a second, which costs most
		// of the throughput. With a short backoff a small queue is enough.
		"fetch.queue.backoff.ms": "10",
		"queued.min.messages":    "10000",
		// A classic group finds added partitions by this. The client would shorten its cache's life with it.
		"topic.metadata.refresh.interval.ms": "10000",
		"metadata.max.age.ms":                "900000",
	})
	if properties["group.id"] == "" {
		config["queued.min.messages"] = "2000" // the limit in bytes counts values only, and a dead letter is mostly headers
	}
	if config["enable.partition.eof"] = true; properties.StartsAtLatest() {
		config["auto.offset.reset"] = "earliest"
	}
	return config
}

// fetchBytes returns about how much the client asks of a broker at once.
func fetchBytes(properties driver.Properties) int {
	const least, most = 1 << 20, 50 << 20
	return max(least, properties.Int("fetch.max.bytes", min(properties.Int("queued.max.messages.kbytes", 0)<<10, most)))
}

func (c *consumer) Admin() driver.Admin {
	return admin{c.describer.admin, c.describer.support, func(string) (*ck.Consumer, error) { return c.client, nil }}
}

func (c *consumer) Close() error {
	defer c.describer.close()
	if c.topics != nil && len(c.cursors) == 0 && !c.eviction.static {
		c.unsubscribe()
	}
	return c.close()
}

// unsubscribe has a member without partitions leave. Closing would not, and the group's next
// rebalance would wait for its session to end. The client puts it off while it is rebalancing.
func (c *consumer) unsubscribe() {
	const patience = 2 * time.Second // within the least time that a source has for closing
	err := c.client.Unsubscribe()
	for deadline := time.Now().Add(patience); err == nil && time.Now().Before(deadline); c.client.Poll(10) {
		var topics []string
		if topics, err = c.client.Subscription(); len(topics) == 0 {
			return
		}
	}
}

// Forget has nothing to do: the client follows a topic by its name.
func (*consumer) Forget(string) {}

func (c *consumer) Subscribe(topics []string, on driver.Rebalances) error {
	if c.topics, c.on = topics, on; c.eviction.unsubscribed {
		return nil // joinOnceLeft will
	}
	return c.explain(c.client.SubscribeTopics(topics, c.rebalance))
}

// rejoin replaces a client that was refused its group.instance.id, which is fatal to it.
func (c *consumer) rejoin() error {
	handle, err := c.reopen()
	if err != nil {
		return &driver.Error{Code: driver.Other, Dead: true, Err: err}
	}
	_ = c.close() // it only repeats the refusal
	c.consumerHandle, c.rejoinAt = handle, time.Time{}
	return c.Subscribe(c.topics, c.on)
}

// rebalance always assigns or unassigns itself, because the client hangs if its own attempt fails.
func (c *consumer) rebalance(_ *ck.Consumer, event ck.Event) error {
	incremental := c.isIncremental()
	c.leaveIfEvicted()
	switch e := event.(type) {
	case ck.AssignedPartitions:
		if c.eviction.leaving.Load() {
			c.declineAssignment()
		} else {
			c.failRebalance(c.assign(idsOf(e.Partitions), incremental))
		}
	case ck.RevokedPartitions:
		// After an eviction the client names partitions that are closed already.
		held := slices.DeleteFunc(idsOf(e.Partitions), func(id driver.TopicPartition) bool { return c.cursors[id] == nil })
		c.failRebalance(c.revoke(held, c.client.AssignmentLost(), incremental))
		c.dropClaims(len(e.Partitions))
	}
	return nil
}

func (c *consumer) failRebalance(err error) {
	if err != nil {
		c.failure = &driver.Error{Code: driver.Other, Dead: true, Err: fmt.Errorf("rebalancing: %w", c.explain(err))}
	}
}

func (c *consumer) isIncremental() bool { return c.client.GetRebalanceProtocol() == "COOPERATIVE" }

func (c *consumer) assign(ids []driver.TopicPartition, incremental bool) error {
	for _, id := range ids {
		c.open(id)
	}
	if len(ids) > 0 {
		c.noteOwner()
	}
	c.assigning, c.joined = ids, true
	c.on.Assigned(ids)
	c.assigning = nil

	if incremental {
		return c.place(ids, c.client.IncrementalAssign)
	}
	return c.place(ids, c.client.Assign)
}

func (c *consumer) revoke(ids []driver.TopicPartition, lost, incremental bool) error {
	c.on.Revoked(ids, lost)
	list := make([]ck.TopicPartition, len(ids))
	for i, id := range ids {
		list[i] = at(id, driver.LogStart)
		if cur := c.cursors[id]; cur != nil {
			cur.turn.Close()
			delete(c.cursors, id)
		}
	}
	// What this Poll has gathered of them comes too late.
	c.dropBatches(func(id driver.TopicPartition) bool { return c.cursors[id] == nil })
	if len(c.cursors) == 0 {
		c.eviction.owner.Store(nil)
	}
	if incremental {
		return c.client.IncrementalUnassign(list)
	}
	return c.client.Unassign()
}

func (c *consumer) dropBatches(of func(driver.TopicPartition) bool) {
	c.batches, c.last = slices.DeleteFunc(c.batches, func(b driver.Batch) bool { return of(b.TopicPartition) }), nil
}

func (c *consumer) Poll(wait time.Duration, limit int) ([]driver.Batch, error) {
	clear(c.records)
	clear(c.batches)
	// No batch's records may move while later ones are added.
	c.records, c.batches, c.last = slices.Grow(c.records[:0], limit), c.batches[:0], nil
	if !c.rejoinAt.IsZero() {
		if time.Sleep(wait); time.Now().Before(c.rejoinAt) {
			return nil, nil
		}
		return nil, c.rejoin()
	}
	if c.review() || c.eviction.leaving.Load() {
		wait = min(wait, reviewEvery)
	}

	c.polling = true
	defer func() { c.polling = false }()
	// The client has no call for several events.
	for polled := 0; polled < limit && c.failure == nil; polled++ {
		event := c.await(wait)
		if wait = 0; event == nil {
			break
		}
		c.handle(event)
	}
	if len(c.batches) == 0 {
		err := c.failure
		c.failure = nil
		return nil, err
	}
	for i := range c.batches {
		b := &c.batches[i]
		b.Start, b.End = c.bounds(b.TopicPartition)
	}
	return c.batches, nil
}

// await returns the next event, or nil after the wait. A call that blocks in C keeps its processor
// from other goroutines for up to 10 ms, so a wait no longer than that is spent in Go.
func (c *consumer) await(wait time.Duration) ck.Event {
	const heldFor, nap = 10 * time.Millisecond, 2 * time.Millisecond
	if wait > heldFor {
		return c.client.Poll(int(wait.Milliseconds()))
	}
	event := c.client.Poll(0)
	if event != nil || wait <= 0 {
		return event
	}
	for deadline := time.Now().Add(wait); event == nil && time.Now().Before(deadline); event = c.client.Poll(0) {
		time.Sleep(min(time.Until(deadline), nap))
	}
	return event
}

func (c *consumer) handle(event ck.Event) {
	switch e := event.(type) {
	case *ck.Message:
		if err := e.TopicPartition.Error; err != nil {
			c.fail(err)
		} else if b := c.batchFor(&e.TopicPartition); b != nil {
			c.records = append(c.records, toRecord(e, b.TopicPartition))
			b.Records = c.records[len(c.records)-len(b.Records)-1:]
			b.Next.Offset++
			c.last.next = b.Next
			c.last.turn.Take(driver.Size(&c.records[len(c.records)-1]))
		}
	case ck.PartitionEOF:
		at := ck.TopicPartition(e)
		at.LeaderEpoch = nil
		if b := c.batchFor(&at); b != nil {
			b.AtEnd, c.last.next = true, b.Next
			c.last = nil
		}
	case ck.OAuthBearerTokenRefresh:
		c.refreshToken()
	case ck.Error:
		c.fail(e)
	}
}

// batchFor returns the batch that goes on at an event's offset, or nil if the event is to be
// dropped. Whatever is dropped is fetched again by the next seek.
func (c *consumer) batchFor(at *ck.TopicPartition) *driver.Batch {
	id, cur := idOf(*at), c.last
	if cur == nil || cur.id != id {
		cur = c.cursors[id]
	}
	if cur == nil || cur.paused || cur.seeking {
		return nil
	}
	if cur.lookups > 0 && int64(at.Offset) < cur.next.Offset {
		cur.lookups, cur.seeking, c.unsettled = cur.lookups-1, true, true
		return nil
	}
	next := driver.Position{Offset: int64(at.Offset), Epoch: cur.next.Epoch}
	if at.LeaderEpoch != nil {
		next.Epoch = *at.LeaderEpoch
	} else if next.Offset != cur.next.Offset {
		next.Epoch = driver.Unknown // markers may be of a later one
	}
	if cur != c.last || next.Offset < cur.next.Offset || next.Epoch != cur.next.Epoch {
		c.batches, c.last = append(c.batches, driver.Batch{TopicPartition: id}), cur
	}
	b := &c.batches[len(c.batches)-1]
	b.Next = next
	return b
}

func (c *consumer) fail(err error) {
	switch e, _ := err.(ck.Error); { //nolint:errorlint // The client wraps nothing.
	case e.Code() == ck.ErrGroupAuthorizationFailed && !c.grouped:
		// A login needs no right to a group that is never used.
	case e.Code() == ck.ErrUnreleasedInstanceID && !c.joined:
		c.failure, c.rejoinAt = &driver.Error{Code: driver.UnreleasedInstanceID, Err: c.scrub(e)}, time.Now().Add(rejoinPause)
	default:
		c.failure = c.explain(err)
	}
}

// bounds are as Kafka told them with the last fetch, also one that had no room for the partition's records.
func (c *consumer) bounds(id driver.TopicPartition) (start, end int64) {
	start, end, err := c.client.GetWatermarkOffsets(id.Topic, id.Partition)
	if err != nil {
		return driver.Unknown, driver.Unknown
	}
	return max(start, driver.Unknown), max(end, driver.Unknown)
}
