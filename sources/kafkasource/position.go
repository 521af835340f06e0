package kafkasource

import (
	"cmp"
	"errors"
	"slices"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/offsets"
	"github.com/eddy/eddy/internal/staging"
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

// findPositions waits out any outage, and reports false only if the run stops first.
// A partition without a commit starts as starts says, or else as the options do.
func (p *poller) findPositions(ids []TopicPartition, starts map[TopicPartition]int64) (map[TopicPartition]position, bool) {
	for p.reading.Err() == nil {
		positions, err := p.readCommits(ids)
		if err == nil {
			err = p.placeUncommitted(positions, starts)
		}
		if err == nil {
			return positions, true
		}
		p.report("finding where to start", err)
		p.counts.polled.Store(time.Now().UnixNano()) // an outage is no stall
		sleep(p.reading, retryPause)
	}
	return nil, false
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
	if hasCode(err, ck.ErrGroupIDNotFound) {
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
func (p *poller) placeUncommitted(positions map[TopicPartition]position, starts map[TopicPartition]int64) error {
	place := func(id TopicPartition, offset int64) {
		positions[id] = position{notes: offsets.Notes{Base: offset}, committed: commit{offset: offsets.Unknown}}
	}
	var unplaced []ck.TopicPartition
	for id, from := range positions {
		if start, known := starts[id]; from.committed.offset == offsets.Unknown && known {
			place(id, start)
		} else if from.committed.offset == offsets.Unknown && p.start != atEarliest && !(*p.current)[id.Topic].isRetry() {
			unplaced = append(unplaced, id.at(ck.OffsetEnd))
		}
	}
	if len(unplaced) == 0 {
		return nil
	}

	// The end comes first: a record written between the two is then found by its time.
	times := []ck.Offset{ck.OffsetEnd}
	if p.start == atTime {
		times = append(times, ck.Offset(p.startTime.UnixMilli()))
	}
	for _, at := range times {
		for i := range unplaced {
			unplaced[i].Offset = at
		}
		results, err := p.consumer.OffsetsForTimes(unplaced, lookupTimeoutMs)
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

func hasCode(err error, codes ...ck.ErrorCode) bool {
	e, ok := errors.AsType[ck.Error](err)
	return ok && slices.Contains(codes, e.Code())
}
