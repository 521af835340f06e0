package kafkasource

import (
	"cmp"
	"errors"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/offsets"
	"github.com/eddy/eddy/internal/wait"
)

const defaultNotesLimit = offsets.DefaultLimit

var errNoAnswer = errors.New("the broker did not answer in time")

// A commitRequest asks for one attempt to commit.
type commitRequest struct {
	outcome chan error
	// last ends the committer if the attempt succeeds, as closing would have to wait
	// for any transaction that began after it.
	last bool
}

func (m *member) commitLoop() {
	ticker := time.NewTicker(m.commitInterval)
	defer ticker.Stop()
	for {
		var request commitRequest
		select {
		case <-m.open.Done():
			return
		case <-ticker.C:
		case <-m.board.commitDue:
		case request = <-m.commitRequests:
		}

		commit := m.commitOffsets
		if m.exactlyOnce() {
			commit = m.commitTransaction
		}
		err := commit()
		if err != nil {
			m.counts.failedCommits.Add(1)
		}
		if err != nil && !isRebalancing(err) && m.open.Err() == nil {
			m.report("committing", err)
		}
		if request.outcome != nil {
			request.outcome <- m.consumer.Explain(err)
		}
		if request.last && err == nil {
			return
		}
	}
}

// commitBy commits what is settled now, trying until the deadline. Only the last
// commit can wait out a rebalance, as the others keep the poller from taking part in it.
func (m *member) commitBy(deadline time.Time, last bool) error {
	expired := time.After(time.Until(deadline))
	err := errNoAnswer
	for {
		request := commitRequest{make(chan error, 1), last}
		select {
		case m.commitRequests <- request:
		case <-expired:
			return err
		case <-m.open.Done():
			return err
		}
		select {
		case err = <-request.outcome:
		case <-expired:
			return err
		}
		if err == nil || client.Classify(err) == client.Fatal || (!last && client.HasCode(err, ck.ErrIllegalGeneration, ck.ErrUnknownMemberID)) {
			return err
		}
		wait.For(m.open, retryPause)
	}
}

func isRebalancing(err error) bool {
	return client.HasCode(err, ck.ErrRebalanceInProgress, ck.ErrIllegalGeneration, ck.ErrUnknownMemberID,
		ck.ErrAssignmentLost, ck.ErrStaleMemberEpoch, ck.ErrFencedMemberEpoch)
}

// A proposal is the commit that one lane is about to make.
type proposal struct {
	lane  *lane
	notes offsets.Notes
	epoch *int32
	commit
}

// encode drops the proposals that would change nothing, and returns the others as
// the client takes them. Marks are read last, so that they are never older than the offset.
func (m *member) encode(proposals []proposal, notesLimit int) (changed []proposal, list []ck.TopicPartition) {
	for _, p := range proposals {
		p.notes.Marks = p.lane.partition.Marks()
		p.offset = p.notes.Base
		p.metadata, _ = p.notes.Encode(notesLimit)
		if p.offset != offsets.Unknown && p.commit != p.lane.committed {
			tp := p.lane.id.at(ck.Offset(p.offset))
			tp.Metadata, tp.LeaderEpoch = &p.metadata, p.epoch
			changed, list = append(changed, p), append(list, tp)
		}
	}
	return changed, list
}

func (m *member) commitOffsets() error {
	var proposals []proposal
	m.board.mu.Lock()
	for _, l := range m.board.lanes {
		proposals = append(proposals, proposal{lane: l, notes: l.tracker.Notes(), epoch: l.epoch})
	}
	m.board.mu.Unlock()

	for {
		changed, list := m.encode(proposals, m.notesLimit)
		if len(changed) == 0 {
			return nil
		}
		results, err := m.consumer.CommitOffsets(list)
		err = cmp.Or(err, firstError(results))
		if err == nil {
			m.accept(changed)
		}
		if err == nil || !m.shortenNotes(err) {
			return err
		}
	}
}

func (m *member) accept(proposals []proposal) {
	m.counts.commits.Add(1)
	for _, p := range proposals {
		p.lane.committed = p.commit
	}
}

// shortenNotes reports whether err is the broker's refusal of long notes, and
// shorter ones are worth a try.
func (m *member) shortenNotes(err error) bool {
	if !client.HasCode(err, ck.ErrOffsetMetadataTooLarge) {
		return false
	}
	if m.notesLimit == 0 {
		m.fail(errors.New("the broker refuses even the shortest commit metadata; raise its offset.metadata.max.bytes"))
		return false
	}
	m.notesLimit /= 2
	m.log.Warn("the broker limits commit metadata; keeping the notes shorter", "bytes", m.notesLimit)
	return true
}
