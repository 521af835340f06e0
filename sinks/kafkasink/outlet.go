package kafkasink

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/admin"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/wire/headers"
	"github.com/eddy/eddy/kafka"
)

const identifyTimeout = 5 * time.Second

// An outlet is the one way by which an open sink's records leave: through its own
// producer, or into the transactions of an exactly-once source.
type outlet struct {
	env      flow.Env
	recovery bool // it writes failures
	lasting  bool // nothing changes its records' bytes, even once they are confirmed
	limits   limits
	producer driver.Producer
	stage    func(flow.Scope, link.Output) error
}

// openOutlet opens an outlet that is tuned by [limitsFor].
func openOutlet(ctx context.Context, c kafka.Cluster, env flow.Env, topics map[string]admin.Topic, largest int, recovery bool) (*outlet, error) {
	l, err := limitsFor(c, topics, largest)
	if err != nil {
		return nil, err
	}
	o := &outlet{env: env, recovery: recovery, limits: l}
	if o.stage, err = stageOf(ctx, c, env); err == nil && o.stage == nil {
		partitions := map[string]int{}
		if !recovery { // a look-up tells soonest that a handler's topic is gone
			for name, topic := range topics {
				partitions[name] = topic.Partitions
			}
		}
		// The run repeats a handler's writes, so one topic's trouble need not fill its queue.
		o.producer, err = open.Producer(c, driver.ProducerConfig{
			BatchBytes: l.batch, RecordBytes: l.request, Partitions: partitions, Impatient: recovery, OnFatal: env.Stop, Log: env.Logger(),
		})
	}
	return o, err
}

// stageOf returns the Stage function of the exactly-once source upstream, if any.
func stageOf(ctx context.Context, c kafka.Cluster, env flow.Env) (func(flow.Scope, link.Output) error, error) {
	for _, source := range env.Sources[*link.Source]() {
		if source.Stage == nil {
			continue
		}
		same, err := sameCluster(ctx, c, source.Cluster)
		switch {
		case err != nil:
			return nil, err
		case !same && source.ForState:
			continue
		case len(env.Sources[any]()) > 1:
			return nil, errors.New("this sink is fed by an exactly-once source merged with another source, whose records cannot be part of its transactions; give each source its own sink")
		case !same:
			return nil, errors.New("this sink is on another cluster than its exactly-once source, and a transaction cannot span clusters; write to the source's cluster, or remove kafkasource.ExactlyOnce")
		}
		return source.Stage, nil
	}
	return nil, nil
}

// sameCluster reports whether two descriptions lead to one cluster.
func sameCluster(ctx context.Context, a, b kafka.Cluster) (bool, error) {
	if addressOf(a) == addressOf(b) {
		return true, nil
	}
	var ids [2]string
	for i, c := range []kafka.Cluster{a, b} {
		err := open.WithAdmin(ctx, c, identifyTimeout, func(ctx context.Context, a driver.Admin) (err error) {
			ids[i], err = a.ClusterID(ctx)
			return err
		})
		if err != nil {
			return false, err
		}
	}
	return ids[0] != "" && ids[0] == ids[1], nil
}

func addressOf(c kafka.Cluster) string {
	return c.Brokers + c.Properties["bootstrap.servers"] + c.Properties["metadata.broker.list"]
}

// write sends r to its topic, with the contract of [flow.Writer.Send]. An error that
// is the record's own fault is permanent.
func (o *outlet) write(ctx context.Context, r kafka.Record, to admin.Topic, confirm func(error)) error {
	if size, limit := headers.Size(r), o.limits.record(to); size > limit {
		return driver.RefuseSize(r.Topic, size, limit)
	}
	if o.stage == nil {
		return o.producer.Produce(ctx, r, confirm)
	}

	if err := driver.Prepare(&r); err != nil {
		return err
	}
	if !o.lasting {
		r.Headers = slices.Clone(r.Headers)
		driver.CopyBytes(&r)
	}
	scope, _ := flow.ScopeOf(ctx)
	err := o.stage(scope, link.Output{Step: o.env.Step(), Record: r, Recovery: o.recovery})
	switch {
	case err == nil:
		confirm(nil)
	case driver.Classify(err) == driver.RecordSpecific:
		return driver.Refused(r.Topic, err)
	}
	return err
}

// stamp adds the observers' headers to r, unless they would make it too large.
func (o *outlet) stamp(ctx context.Context, r *kafka.Record, to admin.Topic) {
	plain := r.Headers
	r.Headers = link.Stamp(ctx, *r)
	if len(r.Headers) > 0 && headers.Size(*r) > o.limits.record(to) {
		r.Headers = plain
	}
}

// close drops what is unconfirmed: the run has waited for it as long as it may.
func (o *outlet) close(ctx context.Context) error {
	if o.producer == nil {
		return nil
	}
	return o.producer.Close(ctx)
}
