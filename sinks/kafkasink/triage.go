package kafkasink

import (
	"cmp"
	"slices"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/headers"
)

var errNotSent error = ck.NewError(ck.ErrPurgeQueue, "not sent", false)

// A report is how one try at a write ended.
type report struct {
	write     *write
	partition int32
	err       error
}

// A plan says what becomes of the writes that a session left.
type plan struct {
	concluded []report
	// suspects were refused together, and are to be sent one at a time before resend.
	suspects, resend []*write
	// batch is the size limit for the batches to come.
	batch int
	// trouble is an error that time may cure, if there was one.
	trouble error
}

// triage finds the culprits among reports of batches of at most batch bytes.
func triage(reports []report, batch int, patient bool) plan {
	type place struct {
		topic     string
		partition int32
	}
	slices.SortFunc(reports, func(a, b report) int { return cmp.Compare(a.write.turn, b.write.turn) })
	refused := map[place]*refusals{}
	for _, r := range reports {
		at := place{*r.write.topic, r.partition}
		if refused[at] == nil {
			refused[at] = new(refusals)
		}
		refused[at].add(r, batch)
	}

	p := plan{batch: batch}
	// The partitions with a write in resend, and those with one in either list.
	behind, unsettled := map[place]bool{}, map[place]bool{}
	for _, r := range reports {
		at := place{*r.write.topic, r.partition}
		together := refused[at]
		switch {
		case r.err == nil && !unsettled[at]:
			p.concluded = append(p.concluded, r)
			continue
		case r.err == nil:
			// A broker checks no sequence on a producer's first batch, so a second
			// can overtake it. Writing that again leaves each key's last record last.
		case wasBystander(r.err):
		case client.Classify(r.err) != client.RecordSpecific:
			p.trouble = writeError(*r.write.topic, r.err)
			if !patient {
				p.concluded = append(p.concluded, report{r.write, r.partition, p.trouble})
				continue
			}
		case together.blames(r, batch):
			p.concluded = append(p.concluded, report{r.write, r.partition, refusal(*r.write.topic, r.err)})
			continue
		case client.IsTooLarge(r.err):
			p.batch = min(p.batch, max(min(together.bytes, batch)/2, 1))
		case !behind[at]:
			p.suspects, unsettled[at] = append(p.suspects, r.write), true
			continue
		}
		p.resend, behind[at], unsettled[at] = append(p.resend, r.write), true, true
	}
	return p
}

// refusals sums up the refused writes of one partition that may have shared a batch.
type refusals struct {
	count, bytes int
	// itemized is true if the broker said which records were at fault.
	itemized bool
}

func (t *refusals) add(r report, batch int) {
	if client.HasCode(r.err, ck.ErrInvalidDifferentRecord) {
		t.itemized = true
	} else if client.Classify(r.err) == client.RecordSpecific && !filledBatch(r, batch) {
		t.count++
		t.bytes += headers.Size(r.write.record())
	}
}

// blames reports whether r was refused for a fault of its own.
func (t *refusals) blames(r report, batch int) bool {
	return t.count == 1 || filledBatch(r, batch) || t.itemized && !client.IsTooLarge(r.err)
}

func filledBatch(r report, batch int) bool { return headers.Size(r.write.record()) >= batch }

func wasBystander(err error) bool {
	return client.HasCode(err, ck.ErrPurgeQueue, ck.ErrInvalidDifferentRecord, ck.ErrOutOfOrderSequenceNumber)
}
