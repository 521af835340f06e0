package kafkasink

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/wait"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
)

const (
	longestWaitForRoom = 100 * time.Millisecond
	firstResendDelay   = 100 * time.Millisecond
	longestResendDelay = 5 * time.Second
	warnEvery          = 10 * time.Second
)

var (
	errNoRoom = errors.New("the producer takes no records now")
	errClosed = errors.New("the sink is closed")
)

// A write is one record on its way to the broker.
type write struct {
	topic      *string
	partition  int32
	key, value []byte
	headers    []kafka.Header
	timestamp  time.Time
	confirm    func(error)
	turn       uint64 // its place in the order of acceptance
	// unwanted is closed when the record's partition has been given up.
	unwanted <-chan struct{}
	claim    *claim // in the session that has it
}

func (w *write) record() kafka.Record {
	return kafka.Record{Key: w.key, Value: w.value, Headers: w.headers, Timestamp: w.timestamp}
}

// A producer delivers writes in order.
//
// The client retries most errors itself. But a broker refuses a whole batch for
// one record's fault, and the client would then carry on with the next, so that
// the innocent could only be sent again out of order. The client is therefore set
// to halt at the first gap. The producer takes back what was not delivered, fails
// the culprits, and sends the rest in order through a new client.
//
// One goroutine, serve, opens and closes the clients and reads their reports.
type producer struct {
	cluster kafka.Cluster
	env     flow.Env
	// patient is false for a failure handler, whose writes the run repeats. One
	// topic's trouble then does not hold up the other topics.
	patient  bool
	limits   limits // belongs to serve
	warnings rate.Sometimes

	cancel context.CancelFunc
	done   chan struct{}

	mu     sync.Mutex // held while a new write is offered
	intake *session   // nil while new writes must wait
	closed bool
	turns  uint64
}

func startProducer(c kafka.Cluster, env flow.Env, l limits, patient bool) (*producer, error) {
	p := &producer{
		cluster: c, env: env, limits: l, patient: patient,
		warnings: rate.Sometimes{Interval: warnEvery}, done: make(chan struct{}),
	}
	first, err := p.newClient(false)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	go p.serve(ctx, first)
	return p, nil
}

func (p *producer) newClient(singly bool) (*client.Producer, error) {
	settings := map[string]string{
		"enable.gapless.guarantee": strconv.FormatBool(!singly),
		"batch.size":               strconv.Itoa(p.limits.batch),
		"message.max.bytes":        strconv.Itoa(p.limits.request),
	}
	if singly {
		settings["linger.ms"] = "0"
	}
	return client.NewProducer(p.cluster, settings, p.env.Logger())
}

// send accepts w, waiting for room until ctx ends. If that happens later, w is
// withdrawn unless it is on the wire.
func (p *producer) send(ctx context.Context, w *write) error {
	w.unwanted = ctx.Done()
	for delay := time.Millisecond; ; delay = min(2*delay, longestWaitForRoom) {
		switch err := p.offer(w); {
		case err == nil:
			return nil
		case errors.Is(err, errClosed):
			return err
		case errors.Is(err, errNoRoom):
		case client.Classify(err) == client.RecordSpecific:
			return refusal(*w.topic, err)
		case client.Classify(err) == client.Fatal:
			return p.stopRun(writeError(*w.topic, err))
		case !p.patient:
			return writeError(*w.topic, err)
		default:
			p.warn(writeError(*w.topic, err))
		}
		if !wait.For(ctx, delay) {
			return ctx.Err()
		}
	}
}

func (p *producer) offer(w *write) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		return errClosed
	case p.intake == nil:
		return errNoRoom
	}
	p.turns++
	w.turn = p.turns
	return p.intake.produce(w)
}

func (p *producer) setIntake(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intake = s
}

func (p *producer) serve(ctx context.Context, c *client.Producer) {
	defer close(p.done)
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closed = true
	}()

	var next plan
	for delay := firstResendDelay; ; {
		s := session{producer: p, client: c, backlog: next.resend, claims: claims{}}
		if len(next.suspects) > 0 {
			s.singly, s.backlog = true, next.suspects
		}
		s.run(ctx)
		if s.singly {
			s.keep(next.resend)
		}
		if ctx.Err() != nil {
			return
		}
		if s.fatal != nil {
			s.abandon(s.fatal)
			return
		}

		next = triage(s.reports, p.limits.batch, p.patient)
		p.limits.batch = next.batch
		for _, r := range next.concluded {
			r.write.confirm(r.err)
		}
		if next.trouble == nil || !p.patient {
			delay = firstResendDelay
		} else {
			p.warn(next.trouble)
			if !wait.For(ctx, delay) {
				return
			}
			delay = min(2*delay, longestResendDelay)
		}

		var err error
		if c, err = p.newClient(len(next.suspects) > 0); err != nil {
			_ = p.stopRun(err)
			return
		}
	}
}

// stopRun returns err. The elements that fail from now on stay uncommitted.
func (p *producer) stopRun(err error) error {
	p.env.Stop(err)
	return err
}

func (p *producer) warn(err error) {
	p.warnings.Do(func() { p.env.Logger().Warn("waiting for Kafka", "error", err) })
}

// close drops what is unconfirmed: the run has waited for it as long as it may.
func (p *producer) close(ctx context.Context) error {
	p.cancel()
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return errors.New("the Kafka producer did not close in time")
	}
}

func writeError(topic string, err error) error {
	return fmt.Errorf("write to topic %s: %w", topic, err)
}

// refusal is the error of a record that would be refused again.
func refusal(topic string, err error) error {
	if client.IsTooLarge(err) {
		err = fmt.Errorf("%w; raise the topic's max.message.bytes, and message.max.bytes in Cluster.Properties if that is the lower", err)
	}
	return retry.Permanent(writeError(topic, err))
}
