package franz

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/accumulator"
	"github.com/eddy/eddy/kafka"
)

// clientLinger is the part of linger.ms that the client spends, so that it does not send a batch
// while that is being handed to it.
const clientLinger = time.Millisecond

// A producer sends an accumulator's writes, one batch of each partition at a time. When a broker
// refuses a batch, the client fails all that it holds for the partition and says so later. What
// it was given in between would overtake them.
//
// A client never gets over a topic's new id, or a refusal of its own id, and is then replaced. To
// purge the topic instead would start its sequence numbers again in the same epoch, and a broker
// that still has them would confirm a batch without storing it.
type producer struct {
	*accumulator.Accumulator
	conn    *connector
	options []kgo.Opt
	// handOver keeps a refusal from the client while it has been given only part of a batch.
	handOver sync.Mutex
	flights  sync.Pool // of *flight
	flying   sync.WaitGroup
	// spent receives when the client is to be replaced.
	spent chan struct{}

	stop    context.CancelFunc
	stopped chan struct{}
}

// NewProducer implements [driver.Driver].
func (Driver) NewProducer(c kafka.Cluster, config driver.ProducerConfig) (driver.Producer, error) {
	properties, err := driver.ProducerProperties(c)
	if err != nil {
		return nil, err
	}
	conn, err := newConnector(c, properties, config.Log)
	if err != nil {
		return nil, err
	}
	settings, err := accumulator.NewSettings(properties, config)
	if err != nil {
		return nil, err
	}
	linger := min(settings.Linger, clientLinger)
	settings.Linger -= linger
	p := &producer{Accumulator: accumulator.New(settings, config), conn: conn, spent: make(chan struct{}, 1), stopped: make(chan struct{})}
	conn.onTrouble = p.Trouble

	const framing = 1 << 10 // more than the client adds to a batch
	ctx, stop := context.WithCancel(context.Background())
	p.options = append(conn.producerOptions(),
		kgo.WithContext(ctx), kgo.WithHooks(p),
		kgo.ProducerLinger(linger),
		// The accumulator bounds the batches.
		kgo.ProducerBatchMaxBytes(int32(settings.RecordBytes+framing)), kgo.BrokerMaxWriteBytes(int32(max(settings.RecordBytes+2*framing, 64<<20))),
		// A recalled write must not outlive an outage, even if its answer was lost. The client
		// looks at it whenever it has given up a request.
		kgo.AllowIdempotentProduceCancellation(), kgo.RetryTimeout(time.Second),
	)
	first, err := conn.newClient(p.options...)
	if err != nil {
		stop()
		return nil, err
	}
	p.stop = stop
	go p.serve(ctx, first)
	return p, nil
}

func (p *producer) serve(ctx context.Context, client *kgo.Client) {
	defer close(p.stopped)
	for {
		if p.use(ctx, client); ctx.Err() != nil {
			return
		}
		select {
		case <-p.spent: // old news
		default:
		}
		var err error
		if client, err = p.conn.newClient(p.options...); err != nil {
			p.Fail(err)
			return
		}
	}
}

// use returns, with the client closed and every write reported, once it is spent or ctx ends.
func (p *producer) use(ctx context.Context, client *kgo.Client) {
	watching, stopWatching := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { p.WatchTopics(watching, admin{p.conn, client}) })
	for p.sendUntilRecall(ctx, client) {
	}
	stopWatching()
	// What is on the wire is awaited, since to send it again might duplicate it.
	landed, land := context.WithCancel(ctx)
	running.Go(func() {
		p.flying.Wait()
		land()
	})
	<-landed.Done()
	client.Close()
	running.Wait()
}

// sendUntilRecall reports whether the client is to go on.
func (p *producer) sendUntilRecall(ctx context.Context, client *kgo.Client) bool {
	wanted, recall := context.WithCancel(ctx)
	defer recall()
	for {
		select {
		case <-p.Ready():
			for _, batch := range p.Take() {
				p.send(ctx, wanted, client, batch)
			}
		case <-p.Recalls():
			return true
		case <-p.spent:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// send gives the client two contexts. The end of the first interrupts a request, and that of a
// record's own only keeps it out of the next.
func (p *producer) send(ctx, wanted context.Context, client *kgo.Client, batch accumulator.Batch) {
	f, ok := p.flights.Get().(*flight)
	if !ok {
		f = &flight{producer: p}
	}
	n := len(batch.Writes)
	f.Batch, f.awaited, f.records = batch, n, slices.Grow(f.records[:0], n)[:n]
	wanted, f.cancel = context.WithCancel(wanted)
	records, promise := f.records, f.promise
	for i, w := range batch.Writes {
		r := &records[i]
		r.Topic, r.Partition, r.Context = batch.Topic, batch.Partition, wanted
		r.Key, r.Value, r.Timestamp = w.Key, w.Value, w.Timestamp
		setHeaders(r, w.Headers)
	}

	p.flying.Add(1)
	p.handOver.Lock()
	defer p.handOver.Unlock()
	for i := range records {
		client.Produce(ctx, &records[i], promise)
	}
}

// OnBrokerRead implements [kgo.HookBrokerRead], which runs before the client acts on an answer.
func (p *producer) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.Produce {
		p.handOver.Lock()
		defer p.handOver.Unlock()
	}
}

func (p *producer) Close(ctx context.Context) error { return p.Shutdown(ctx, p.stop, p.stopped) }

// A flight is a batch that the client has.
type flight struct {
	accumulator.Batch
	producer *producer
	records  []kgo.Record
	cancel   context.CancelFunc
	awaited  int
	failures map[*kgo.Record]error
}

// promise needs no lock, since the client makes one such call at a time.
func (f *flight) promise(r *kgo.Record, err error) {
	p := f.producer
	if err != nil {
		if f.failures == nil {
			f.cancel()
			f.failures = map[*kgo.Record]error{}
		}
		f.failures[r] = p.outcome(err)
	}
	if f.awaited--; f.awaited > 0 {
		return
	}
	f.cancel()
	for i, w := range f.Writes {
		w.Err = f.failures[&f.records[i]]
	}
	p.Report(f.Writes)
	clear(f.records)
	*f = flight{producer: p, records: f.records}
	p.flights.Put(f)
	p.flying.Done()
}

func (p *producer) outcome(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed) {
		return accumulator.ErrNotSent
	}
	explained := p.conn.explain(err)
	// The client does not tell a refusal of its id from that of a batch.
	if errors.Is(err, kerr.UnknownTopicID) || isFinal(explained) && driver.Classify(explained) == driver.Transient {
		select {
		case p.spent <- struct{}{}:
		default:
		}
	}
	return explained
}
