package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NoOffset is the offset of a partition for which a group has committed nothing.
const NoOffset int64 = -1

// Commit is a group's place in one partition.
type Commit struct {
	Offset   int64 // of the next record to read, or NoOffset
	Metadata string

	_ struct{}
}

// Member is one consumer in a group.
type Member struct {
	ID         string
	ClientID   string
	Partitions map[string][]int32 // by topic, ascending

	_ struct{}
}

// Committed returns the group's commit for a partition. Its offset is [NoOffset] if there is
// none, or no such group.
func (c *Client) Committed(ctx context.Context, group, topic string, partition int32) (Commit, error) {
	return c.WaitCommit(ctx, group, topic, partition, NoOffset)
}

// WaitCommit waits until the group has committed offset or a later one, and returns that commit.
// If ctx ends first, the error says where the group was.
func (c *Client) WaitCommit(ctx context.Context, group, topic string, partition int32, offset int64) (Commit, error) {
	return poll(ctx, fmt.Sprintf("read the commit of group %q in %q", group, topic), func() (Commit, error) {
		commits, err := c.admin.FetchOffsets(ctx, group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return Commit{}, err
		}
		commit := Commit{Offset: NoOffset}
		if found, ok := commits.Lookup(topic, partition); ok {
			if found.Err != nil {
				return Commit{}, found.Err
			}
			commit = Commit{Offset: found.At, Metadata: found.Metadata}
		}
		if commit.Offset < offset {
			return Commit{}, fmt.Errorf("partition %d is at offset %d, want %d", partition, commit.Offset, offset)
		}
		return commit, nil
	})
}

// WaitCaughtUp waits until the group has committed past every record that [Client.Records]
// returns at the time of the call. If ctx ends first, the error names a partition that is behind.
func (c *Client) WaitCaughtUp(ctx context.Context, group, topic string) error {
	records, err := c.Records(ctx, topic)
	if err != nil {
		return err
	}
	ends := map[int32]int64{}
	for _, record := range records {
		ends[record.Partition] = record.Offset + 1
	}
	for partition, end := range ends {
		if _, err := c.WaitCommit(ctx, group, topic, partition, end); err != nil {
			return err
		}
	}
	return nil
}

// SetCommit commits an offset for the group. It fails while the group has members,
// and if the metadata is longer than the broker allows.
func (c *Client) SetCommit(ctx context.Context, group, topic string, partition int32, commit Commit) error {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, Partition: partition, At: commit.Offset, LeaderEpoch: -1, Metadata: commit.Metadata})
	_, err := poll(ctx, fmt.Sprintf("commit for group %q in %q", group, topic), func() (struct{}, error) {
		return struct{}{}, mustExist(c.admin.CommitAllOffsets(ctx, group, offsets))
	})
	return err
}

// Members returns the members of a classic or KIP-848 group, ordered by ID. An unknown group has none.
func (c *Client) Members(ctx context.Context, group string) ([]Member, error) {
	return poll(ctx, fmt.Sprintf("describe group %q", group), func() ([]Member, error) {
		state, err := c.describe(ctx, group)
		return state.members, err
	})
}

// WaitMembers waits until the group has exactly n members and is not rebalancing, and returns them.
// A cooperative group also rests between the two rounds of a rebalance, so some partitions may
// have no owner yet. If ctx ends first, the error gives the group's size and state.
func (c *Client) WaitMembers(ctx context.Context, group string, n int) ([]Member, error) {
	return poll(ctx, fmt.Sprintf("wait for %d members in group %q", n, group), func() ([]Member, error) {
		state, err := c.describe(ctx, group)
		if err == nil && (len(state.members) != n || n > 0 && state.phase != "Stable") {
			err = fmt.Errorf("found %d, in state %s", len(state.members), state.phase)
		}
		return state.members, err
	})
}

type groupState struct {
	phase   string
	members []Member
}

// describe asks in both protocols, since each denies that the other's groups exist.
func (c *Client) describe(ctx context.Context, group string) (groupState, error) {
	state, err := c.describeKIP848(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		state, err = c.describeClassic(ctx, group)
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return groupState{phase: "Dead"}, nil
	}
	slices.SortFunc(state.members, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	return state, err
}

func (c *Client) describeKIP848(ctx context.Context, group string) (groupState, error) {
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = []string{group}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return groupState{}, err
	}
	if len(response.Groups) != 1 {
		return groupState{}, fmt.Errorf("the broker described %d groups", len(response.Groups))
	}
	described := response.Groups[0]
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
		return groupState{}, err
	}

	// kfake gives an assignment's topics by ID alone.
	topics, err := c.admin.ListTopics(ctx)
	if err != nil {
		return groupState{}, err
	}
	names := make(map[kadm.TopicID]string, len(topics))
	for name, topic := range topics {
		names[topic.ID] = name
	}

	state := groupState{phase: described.State}
	for _, m := range described.Members {
		member := Member{ID: m.MemberID, ClientID: m.ClientID, Partitions: map[string][]int32{}}
		for _, topic := range m.Assignment.TopicPartitions {
			member.Partitions[cmp.Or(topic.Topic, names[topic.TopicID])] = slices.Sorted(slices.Values(topic.Partitions))
		}
		state.members = append(state.members, member)
	}
	return state, nil
}

func (c *Client) describeClassic(ctx context.Context, group string) (groupState, error) {
	groups, err := c.admin.DescribeGroups(ctx, group)
	if err != nil {
		return groupState{}, err
	}
	state := groupState{phase: groups[group].State}
	for _, m := range groups[group].Members {
		member := Member{ID: m.MemberID, ClientID: m.ClientID, Partitions: map[string][]int32{}}
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assignment.Topics {
				member.Partitions[topic.Topic] = slices.Sorted(slices.Values(topic.Partitions))
			}
		}
		state.members = append(state.members, member)
	}
	return state, groups[group].Err
}
