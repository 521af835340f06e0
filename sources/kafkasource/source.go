package kafkasource

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/open"
	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/wire/stores"
	"github.com/eddy/eddy/kafka"
)

// New returns the records of topics, read as a member of group. A new group starts
// at the earliest offset, and aborted transactions are not read.
//
// A bad option or property, a missing topic, an unreachable broker or a refused
// login makes Run return within seconds. Once running, outages are waited out, and
// only a fatal or authorization error stops the run.
func New(c kafka.Cluster, group string, topics []string, opts ...Option) flow.Stream[kafka.Record] {
	c.Properties = maps.Clone(c.Properties)
	return flow.From(source{cluster: c, group: group, topics: slices.Clone(topics), opts: slices.Clone(opts)}.keepingState())
}

type source struct {
	keyed.Sealed[keyed.Source[kafka.Record]]
	cluster kafka.Cluster
	group   string
	topics  []string
	opts    []Option
}

func (s source) Open(ctx context.Context, out *flow.Emitter[kafka.Record]) (flow.Reader, error) {
	if strings.TrimSpace(s.group) == "" || strings.ContainsRune(s.group, 0) {
		return flow.Reader{}, errors.New(`kafka: the consumer group is empty or not text; name it after the application, such as "billing"`)
	}
	properties, err := driver.ConsumerProperties(s.cluster, s.group)
	if err != nil {
		return flow.Reader{}, err
	}
	steps := keyed.Offered[flow.Scope, *flow.Emitter[keyed.Parcel]](ctx)
	var idForState string
	if len(steps) > 0 {
		// Each run has its own: it is the group that fences a member whose partitions have moved.
		idForState = stores.Prefix(s.group) + ".eddy-" + rand.Text()
	}
	settings, err := newSettings(properties, s.opts, idForState)
	if err != nil {
		return flow.Reader{}, err
	}
	topics := &topics{routes: routes{s.group, s.topics, settings}, cluster: s.cluster}
	ends, err := topics.open(ctx)
	if err == nil && len(steps) > 0 {
		err = topics.openStores(ctx, steps)
	}
	if err != nil {
		return flow.Reader{}, err
	}
	life := newLifetime(s.group, out.Logger(), out.Stop)
	consumer, err := open.Consumer(s.cluster, driver.ConsumerConfig{Group: s.group, Borrows: true, Log: life.log})
	if err != nil {
		return flow.Reader{}, err
	}

	m := newMember(life, topics, ends, consumer, out)
	info := &link.Source{
		Cluster: s.cluster, Group: s.group, Topics: topics.subscription().mainTopics(), RetryTiers: topics.tiers,
		Reads:  func(topic string) bool { return topics.subscription().has(topic) || topics.selects(topic) },
		Status: m.monitor.status, Hold: m.monitor.pauses.byOperator.Store, GiveUpKey: m.monitor.giveUpKey,
	}
	if settings.exactlyOnce() {
		info.Stage, info.ForState = m.committer.stage, settings.forState
	}
	for _, store := range topics.stores {
		keeper{store, life, m.committer, info}.attach()
		info.Progress = topics.stores.progress
	}
	return flow.Reader{Read: m.read, Close: m.close, Info: info, ExactlyOnce: settings.exactlyOnce()}, nil
}
