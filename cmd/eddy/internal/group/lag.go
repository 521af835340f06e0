// Package group reads a consumer group's commits, and moves one past a poison record.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/browse"
	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/offsets"
	"github.com/eddy/eddy/kafka"
)

// NoCommit is the commit of a partition that has none.
const NoCommit = -1

// A Group is a consumer group at one moment.
type Group struct {
	Name    string `json:"group"`
	State   string `json:"state"`
	Members int    `json:"members"`
	Lag     int64  `json:"lag"`
	// Partitions are all those of each topic that the group has a commit for or is assigned.
	Partitions []Partition `json:"partitions"`
}

// A Partition is a group's place in one partition.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Commit    int64  `json:"commit"`
	End       int64  `json:"end"`
	// Lag is the distance from the commit, or the log's start if that is later, to the end.
	Lag int64 `json:"lag"`
	// Finished is how much of the lag the commit's notes mark as done.
	Finished int64  `json:"finished"`
	Member   string `json:"member,omitempty"`

	metadata string
}

type place struct {
	topic     string
	partition int32
}

// Describe returns a group. One that does not exist has no members and no partitions.
func Describe(ctx context.Context, c kafka.Cluster, name string) (Group, error) {
	g := Group{Name: name}
	if name == "" {
		return g, errors.New("the group's name is empty")
	}
	err := client.WithGroupAdmin(ctx, c, name, browse.AdminTimeout, func(ctx context.Context, admin *ck.AdminClient) error {
		known := map[place]Partition{}
		if err := g.readMembers(ctx, admin, known); err != nil {
			return err
		}
		if err := g.readCommits(ctx, admin, known); err != nil || len(known) == 0 {
			return err
		}
		return g.readEnds(ctx, admin, known)
	})
	return g, err
}

func (g *Group) readMembers(ctx context.Context, admin *ck.AdminClient, known map[place]Partition) error {
	described, err := admin.DescribeConsumerGroups(ctx, []string{g.Name})
	if err != nil {
		return err
	}
	for _, d := range described.ConsumerGroupDescriptions {
		if code := d.Error.Code(); code != ck.ErrNoError && code != ck.ErrGroupIDNotFound {
			return d.Error
		}
		g.State, g.Members = d.State.String(), len(d.Members)
		for _, m := range d.Members {
			for _, tp := range m.Assignment.TopicPartitions {
				known[place{*tp.Topic, tp.Partition}] = Partition{Commit: NoCommit, Member: m.ClientID + m.Host}
			}
		}
	}
	return nil
}

func (g *Group) readCommits(ctx context.Context, admin *ck.AdminClient, known map[place]Partition) error {
	listed, err := admin.ListConsumerGroupOffsets(ctx, []ck.ConsumerGroupTopicPartitions{{Group: g.Name}})
	if client.HasCode(err, ck.ErrGroupIDNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	for _, commits := range listed.ConsumerGroupsTopicPartitions {
		for _, tp := range commits.Partitions {
			if tp.Error != nil {
				return fmt.Errorf("read the commit for %s[%d]: %w", *tp.Topic, tp.Partition, tp.Error)
			}
			at := place{*tp.Topic, tp.Partition}
			known[at] = Partition{Commit: max(int64(tp.Offset), NoCommit), Member: known[at].Member, metadata: *cmp.Or(tp.Metadata, new(string))}
		}
	}
	return nil
}

func (g *Group) readEnds(ctx context.Context, admin *ck.AdminClient, known map[place]Partition) error {
	var names []string
	for at := range known {
		names = append(names, at.topic)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	// Records behind an open transaction are lag too.
	topics, err := browse.DescribeWith(ctx, admin, ck.IsolationLevelReadUncommitted, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		for _, span := range topics[name].Spans {
			p, ok := known[place{name, span.Partition}]
			if !ok {
				p.Commit = NoCommit
			}
			from := max(p.Commit, span.From)
			p.Topic, p.Partition, p.End, p.Lag = name, span.Partition, span.To, max(span.To-from, 0)
			notes, _ := offsets.Decode(p.Commit, p.metadata) // foreign ones note nothing
			for _, done := range notes.Done {
				p.Finished += max(min(done.To, span.To)-max(done.From, from), 0)
			}
			g.Partitions, g.Lag = append(g.Partitions, p), g.Lag+p.Lag
		}
	}
	return nil
}
