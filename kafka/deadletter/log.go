package deadletter

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/eddy/eddy/internal/browse"
	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/replaylog"
	"github.com/eddy/eddy/kafka"
)

// replayLog is what has been read of a replay log.
type replayLog struct {
	cluster kafka.Cluster
	name    string

	reading chan struct{} // holds a token during catchUp, and guards the next two
	id      string
	next    map[int32]int64

	mu    sync.RWMutex
	index replaylog.Index
}

func newReplayLog(c kafka.Cluster, deadLetters string) *replayLog {
	return &replayLog{cluster: c, name: replaylog.Topic(deadLetters), reading: make(chan struct{}, 1), next: map[int32]int64{}}
}

// catchUp reads what is new. describe gives the log's extent, which is zero if
// it does not exist; it is called in turn, so that extents never go back.
func (g *replayLog) catchUp(ctx context.Context, describe func() (browse.Topic, error)) error {
	select {
	case g.reading <- struct{}{}:
		defer func() { <-g.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	topic, err := describe()
	if err != nil {
		return err
	}
	if topic.ID != g.id || len(topic.Spans) == 0 {
		g.id = topic.ID
		clear(g.next)
		g.update(func(x *replaylog.Index) { *x = replaylog.Index{} })
	}
	spans := slices.Clone(topic.Spans)
	for i, s := range spans {
		spans[i].From = max(s.From, g.next[s.Partition])
	}
	for r, err := range browse.Read(ctx, g.cluster, g.name, spans...) {
		if err != nil {
			return err
		}
		g.update(func(x *replaylog.Index) { x.Apply(r) })
		g.next[r.Partition] = r.Offset + 1
	}
	return g.index.Err()
}

func (g *replayLog) update(change func(*replaylog.Index)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.index)
}

func (g *replayLog) find(topicID string, r kafka.Record) (State, Decision) {
	g.mu.RLock()
	n, ok := g.index.Find(topicID, r)
	g.mu.RUnlock()
	if !ok {
		return Pending, Decision{}
	}
	state := Discarded
	if n.Action == replaylog.Replayed {
		state = Replayed
	}
	return state, Decision{Time: time.UnixMilli(n.Time), Reason: n.Reason, To: n.To, Repaired: n.Repaired}
}

// openWriter creates the log if need be, and proves that it can be written, so
// that nothing is replayed that could not be recorded.
func (g *replayLog) openWriter(ctx context.Context) (*browse.Writer, error) {
	found, err := browse.Describe(ctx, g.cluster, g.name)
	if err == nil && len(found) == 0 {
		err = client.CreateTopics(ctx, g.cluster, client.NewTopic{
			Name: g.name, Partitions: 1, Config: map[string]string{"cleanup.policy": "compact"},
		})
	}
	if err != nil {
		return nil, err
	}
	w, err := browse.NewWriter(g.cluster)
	if err != nil {
		return nil, err
	}
	if err := w.Write(kafka.Record{Topic: g.name, Key: []byte("check")})[0]; err != nil {
		w.Close()
		return nil, fmt.Errorf("write to the replay log %s: %w", g.name, err)
	}
	return w, nil
}

// entry is always for partition 0, so that a position's entries stay in order
// whatever partitions someone gives the topic.
func (g *replayLog) entry(dead kafka.Record, n replaylog.Note) kafka.Record {
	key, value := replaylog.Encode(dead, n)
	return kafka.Record{Topic: g.name, Key: key, Value: value}
}
