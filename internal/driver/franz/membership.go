package franz

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/driver"
)

// A membership is a consumer's place in its group.
type membership struct {
	coordinator admin
	group       string
	instance    *string
	mail        *mailbox
	// These belong to the poller.
	on   driver.Rebalances
	drop func([]driver.TopicPartition)
	// owned is what the callbacks were told. Under KIP-848 the client assigns a forgotten topic
	// again, and its list of lost partitions lacks those that it was about to revoke.
	owned map[driver.TopicPartition]bool
	// regained is what the client kept through a change of its member id, and is yet to be assigned anew.
	regained []driver.TopicPartition
	// owner is the member id under which the partitions were assigned, or nil if there are none.
	owner atomic.Pointer[string]

	stop    context.CancelFunc
	watcher sync.WaitGroup
}

func newMembership(conn *connector, group string, mail *mailbox, drop func([]driver.TopicPartition), fail func(error)) (*membership, error) {
	m := &membership{group: group, mail: mail, drop: drop, owned: map[driver.TopicPartition]bool{}}
	opts := append(conn.groupOptions(m.claiming),
		kgo.ConsumerGroup(group), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked(false)), kgo.OnPartitionsLost(m.revoked(true)),
		kgo.AdjustFetchOffsetsFn(fetchNothing))
	if id := conn.text("group.instance.id"); id != "" {
		m.instance, opts = &id, append(opts, kgo.InstanceID(id))
	}
	ctx, cancel := context.WithCancel(context.Background())
	client, err := conn.newClient(append(opts, kgo.WithContext(ctx))...)
	if err != nil {
		cancel()
		return nil, err
	}
	m.coordinator, m.stop = admin{conn, client}, cancel

	// The client tells of a failure to join only to whoever polls it.
	m.watcher.Go(func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachError(func(_ string, _ int32, err error) {
				if err = conn.explain(err); !isEnded(err) && !driver.IsRebalancing(err) {
					fail(err)
				}
			})
		}
	})
	return m, nil
}

func fetchNothing(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	return nil, nil //nolint:nilnil // No offsets are an answer.
}

func (s *settings) groupOptions(wrap func(kgo.GroupBalancer) kgo.GroupBalancer) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SessionTimeout(s.millis("session.timeout.ms", 45*time.Second)),
		kgo.HeartbeatInterval(s.millis("heartbeat.interval.ms", 3*time.Second)),
		kgo.RebalanceTimeout(s.millis("max.poll.interval.ms", 5*time.Minute)),
	}
	if s.choice("group.protocol", "classic", "consumer") == "consumer" {
		// The client names the broker's assignor after its first balancer.
		balancer := kgo.CooperativeStickyBalancer()
		if s.choice("group.remote.assignor", "uniform", "range") == "range" {
			balancer = kgo.RangeBalancer()
		}
		return append(opts, kgo.ServerSideBalancer(), kgo.Balancers(balancer))
	}
	known := map[string]kgo.GroupBalancer{
		"cooperative-sticky": kgo.CooperativeStickyBalancer(), "range": kgo.RangeBalancer(), "roundrobin": kgo.RoundRobinBalancer(),
	}
	var balancers []kgo.GroupBalancer
	for name := range strings.SplitSeq(cmp.Or(s.text("partition.assignment.strategy"), "cooperative-sticky"), ",") {
		if balancer, ok := known[strings.TrimSpace(name)]; ok {
			balancers = append(balancers, wrap(balancer))
		} else {
			s.mistake("partition.assignment.strategy", "cooperative-sticky, range or roundrobin")
		}
	}
	return append(opts, kgo.Balancers(balancers...))
}

func (m *membership) Subscribe(topics []string, on driver.Rebalances) error {
	m.on = on
	m.coordinator.client.AddConsumeTopics(topics...)
	return nil
}

// forget does not wait, since the rebalance that it causes needs the poller.
func (m *membership) forget(topic string) {
	m.watcher.Go(func() {
		m.coordinator.client.PurgeTopicsFromClient(topic)
		m.coordinator.client.AddConsumeTopics(topic)
	})
}

// isEvicted reports whether the partitions were assigned under another member id than this one.
// A client that learns of its eviction while joining takes a new id, reports no loss, and keeps
// its partitions, though others may have worked on them meanwhile.
func (m *membership) isEvicted(member string) bool {
	owner := m.owner.Load()
	return owner != nil && *owner != member
}

// A claimer is a balancer that claims no partition after an eviction. The leader could otherwise
// hand one back while its new owner is still committing.
type claimer struct {
	kgo.GroupBalancer
	of *membership
}

func (m *membership) claiming(balancer kgo.GroupBalancer) kgo.GroupBalancer {
	return claimer{balancer, m}
}

func (c claimer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	if member, _ := c.of.coordinator.client.GroupMetadata(); c.of.isEvicted(member) {
		owned = nil
	}
	return c.GroupBalancer.JoinGroupMetadata(topics, owned, generation)
}

func (m *membership) assigned(_ context.Context, client *kgo.Client, topics map[string][]int32) {
	member, _ := client.GroupMetadata()
	m.mail.call(func() {
		if m.isEvicted(member) {
			m.regained = m.loseAll()
		}
		var gained []driver.TopicPartition
		for _, id := range append(m.regained, flatten(topics)...) {
			if !m.owned[id] {
				m.owned[id], gained = true, append(gained, id)
			}
		}
		if m.regained = nil; len(m.owned) > 0 {
			m.owner.Store(&member)
		}
		m.on.Assigned(gained)
	})
}

func (m *membership) revoked(lost bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, client *kgo.Client, topics map[string][]int32) {
		partitions := flatten(topics)
		if len(partitions) == 0 && !lost {
			return
		}
		member, _ := client.GroupMetadata()
		m.mail.call(func() {
			switch {
			case lost:
				m.loseAll()
				m.regained = nil
			case m.isEvicted(member):
				m.regained = m.loseAll()
			default:
				m.release(partitions, false)
			}
			m.regained = slices.DeleteFunc(m.regained, func(id driver.TopicPartition) bool { return slices.Contains(partitions, id) })
		})
	}
}

func (m *membership) loseAll() []driver.TopicPartition {
	all := slices.SortedFunc(maps.Keys(m.owned), driver.TopicPartition.Compare)
	m.release(all, true)
	return all
}

func (m *membership) release(partitions []driver.TopicPartition, lost bool) {
	for _, id := range partitions {
		delete(m.owned, id)
	}
	m.on.Revoked(partitions, lost)
	m.drop(partitions)
	if len(m.owned) == 0 {
		m.owner.Store(nil)
	}
}

func (m *membership) Committed(ctx context.Context, partitions []driver.TopicPartition) (map[driver.TopicPartition]driver.Commit, error) {
	if len(partitions) == 0 {
		return map[driver.TopicPartition]driver.Commit{}, nil
	}
	return m.coordinator.committed(ctx, m.group, partitions, true)
}

func (m *membership) Commit(ctx context.Context, commits map[driver.TopicPartition]driver.Commit) error {
	by, err := m.generation()
	if err != nil {
		return err
	}
	return m.coordinator.commit(ctx, by, commits)
}

func (m *membership) Generation() (driver.Generation, error) { return m.generation() }

func (m *membership) generation() (generation, error) {
	member, id := m.coordinator.client.GroupMetadata()
	if member == "" || id <= 0 || m.isEvicted(member) {
		// A broker would take that for a commit from outside the group, or from a rightful owner, and might accept it.
		return generation{}, m.coordinator.explain(kerr.UnknownMemberID)
	}
	return generation{m.group, member, m.instance, id}, nil
}

// leave needs the poller to deliver the mail meanwhile.
func (m *membership) leave() error {
	// The client would wait out an outage, and the group drops a silent member by itself.
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client := m.coordinator.client
	err := client.LeaveGroupContext(ctx)
	if m.instance != nil && errors.Is(err, kerr.InvalidRequest) {
		err = m.releaseInstance(ctx)
	}
	m.stop()
	m.watcher.Wait()
	client.Close()
	if errors.Is(err, kerr.UnknownMemberID) {
		return nil
	}
	return m.coordinator.explain(err)
}

// releaseInstance is a static member's leave under KIP-848. The client's own lacks the instance id, so
// Kafka refuses it, and a restart would have to wait until the session had ended.
func (m *membership) releaseInstance(ctx context.Context) error {
	const staticLeave = -2
	request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	request.Group, request.InstanceID, request.MemberEpoch = m.group, m.instance, staticLeave
	request.MemberID, _ = m.coordinator.client.GroupMetadata()
	response, err := request.RequestWith(ctx, m.coordinator.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}
