package kafkasource

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/offsets"
	"github.com/eddy/eddy/internal/staging"
	"github.com/eddy/eddy/internal/wait"
)

const (
	lookupTimeoutMs = 2000
	retryPause      = 100 * time.Millisecond
)

// A position is where a lane starts.
type position struct {
	// notes.Base is offsets.Unknown for the start of the log.
	notes     offsets.Notes
	committed commit
	epoch     *int32
	refusals  staging.Refusals
}

// A search looks for the positions of partitions that are assigned, paused and
// without a lane. It has a goroutine of its own, because a crashed member's open
// transaction or an outage can keep the answer back for minutes.
type search struct {
	// wanted is the poller's. It holds the refusals that each partition's lane takes over.
	wanted map[TopicPartition]staging.Refusals
	found  chan map[TopicPartition]position
	cancel context.CancelFunc
}

func (p *poller) startSearch(wanted map[TopicPartition]staging.Refusals, starts map[TopicPartition]int64) {
	ctx, cancel := context.WithCancel(p.reading)
	s := search{wanted, make(chan map[TopicPartition]position, 1), cancel}
	p.searches, p.eager = append(p.searches, s), true
	if ctx.Err() != nil {
		return // the consumer may be closing
	}
	ids := slices.Collect(maps.Keys(wanted))
	p.helpers.Go(func() {
		for ctx.Err() == nil {
			if positions, ok := p.findPositions(ids, starts); ok {
				s.found <- positions
				return
			}
			wait.For(ctx, retryPause)
		}
	})
}

// endSearches opens the lanes whose positions were found.
func (p *poller) endSearches() {
	p.searches = slices.DeleteFunc(p.searches, func(s search) bool {
		select {
		case positions := <-s.found:
			for id, refusals := range s.wanted {
				from := positions[id]
				from.refusals = refusals
				p.openLane(id, from).paused = true
			}
		default:
			if len(s.wanted) > 0 {
				return false
			}
		}
		s.cancel()
		return true
	})
}

// dropFromSearch reports whether id was being searched for.
func (p *poller) dropFromSearch(id TopicPartition) bool {
	return slices.ContainsFunc(p.searches, func(s search) bool {
		_, wanted := s.wanted[id]
		delete(s.wanted, id)
		return wanted
	})
}

// findPositions makes one attempt. A partition without a commit starts as starts
// says, or else as the options do.
func (m *member) findPositions(ids []TopicPartition, starts map[TopicPartition]int64) (map[TopicPartition]position, bool) {
	if m.reading.Err() != nil {
		return nil, false
	}
	positions, err := m.readCommits(ids)
	if err == nil {
		err = m.placeUncommitted(positions, starts)
	}
	if err != nil {
		m.report("finding where to start", err)
	}
	return positions, err == nil
}

func (m *member) readCommits(ids []TopicPartition) (map[TopicPartition]position, error) {
	positions := map[TopicPartition]position{}
	list := make([]ck.TopicPartition, len(ids))
	for i, id := range ids {
		list[i] = id.at(ck.OffsetInvalid)
		positions[id] = position{notes: offsets.Notes{Base: offsets.Unknown}, committed: commit{offset: offsets.Unknown}}
	}
	if len(ids) == 0 {
		return positions, nil
	}
	results, err := m.consumer.Committed(list, lookupTimeoutMs)
	if client.HasCode(err, ck.ErrGroupIDNotFound) {
		return positions, nil
	}
	if err = cmp.Or(err, firstError(results)); err != nil {
		return nil, err
	}
	for _, result := range results {
		if result.Offset < 0 {
			continue
		}
		committed := commit{offset: int64(result.Offset)}
		if result.Metadata != nil {
			committed.metadata = *result.Metadata
		}
		notes, err := offsets.Decode(committed.offset, committed.metadata)
		if err != nil {
			m.warnings.Do(func() { m.log.Warn("ignoring the notes in the commit", "partition", idOf(result), "reason", err) })
		}
		positions[idOf(result)] = position{notes: notes, committed: committed, epoch: result.LeaderEpoch}
	}
	return positions, nil
}

// placeUncommitted turns "latest" and times into offsets, so that no later pause or
// rewind can move the start.
func (m *member) placeUncommitted(positions map[TopicPartition]position, starts map[TopicPartition]int64) error {
	place := func(id TopicPartition, offset int64) {
		positions[id] = position{notes: offsets.Notes{Base: offset}, committed: commit{offset: offsets.Unknown}}
	}
	var unplaced []ck.TopicPartition
	for id, from := range positions {
		if start, known := starts[id]; from.committed.offset == offsets.Unknown && known {
			place(id, start)
		} else if from.committed.offset == offsets.Unknown && m.start != atEarliest && !(*m.subscribed.Load())[id.Topic].isRetry() {
			unplaced = append(unplaced, id.at(ck.OffsetEnd))
		}
	}
	if len(unplaced) == 0 {
		return nil
	}

	// The end comes first: a record written between the two is then found by its time.
	times := []ck.Offset{ck.OffsetEnd}
	if m.start == atTime {
		times = append(times, ck.Offset(m.startTime.UnixMilli()))
	}
	for _, at := range times {
		for i := range unplaced {
			unplaced[i].Offset = at
		}
		results, err := m.consumer.OffsetsForTimes(unplaced, lookupTimeoutMs)
		if err = cmp.Or(err, firstError(results)); err != nil {
			return err
		}
		for _, result := range results {
			if result.Offset >= 0 {
				place(idOf(result), int64(result.Offset))
			}
		}
	}
	return nil
}

func firstError(results []ck.TopicPartition) error {
	for _, result := range results {
		if result.Error != nil {
			return result.Error
		}
	}
	return nil
}
