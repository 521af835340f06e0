package accumulator

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/refusal"
)

const firstResendDelay, longestResendDelay = 100 * time.Millisecond, 5 * time.Second

// A write that is reported with one of these is sent again.
var (
	// ErrNotSent is for a write that was recalled, or that failed only for another's failure.
	ErrNotSent = errors.New("not sent")
	// ErrNeighbor is for a write that the broker did not name among the invalid ones of its batch.
	ErrNeighbor = errors.New("another record of the batch is invalid")
)

// Report takes back writes whose Err is set, in the order in which the client told of them.
func (a *Accumulator) Report(reported []*Write) {
	for _, w := range reported {
		if w.Err != nil && driver.Classify(w.Err) == driver.Fatal {
			a.Fail(driver.WriteError(w.partition.Topic, w.Err))
			break
		}
	}

	finished := make([]*Write, 0, len(reported))
	var trouble error
	now := time.Now()
	a.mu.Lock()
	for i, w := range reported {
		p := w.partition
		if w.Err == nil && len(p.reports) == 0 {
			p.confirmed, p.failures, finished = now, 0, append(finished, w)
		} else {
			p.reports = append(p.reports, w)
		}
		if p.sent, p.sentBytes = p.sent-1, p.sentBytes-w.share(); p.sent > 0 {
			if i+1 == len(reported) || reported[i+1].partition != p {
				a.schedule(p) // its batch has room again
			}
			continue
		}
		if len(p.reports) > 0 {
			concluded, err := a.requeue(p, now)
			finished, trouble = append(finished, concluded...), cmp.Or(trouble, err)
		}
		a.reroute(p.topic, now)
		a.schedule(p)
	}
	a.finish(finished)
	if trouble != nil {
		a.Trouble(trouble)
	}
}

// requeue puts those of p's reports that are to be sent again at the front of its queue. It
// returns the others, and the error that it is waiting out, if any.
func (a *Accumulator) requeue(p *partition, now time.Time) (finished []*Write, trouble error) {
	o := triage(p.Topic, p.reports, p.batchBytes, a.config.Impatient)
	finished, p.reports, p.due = o.finished, nil, now
	a.batchBytes = min(a.batchBytes, o.batchBytes)
	var resend []*Write
	for _, w := range o.resend {
		if a.unwanted(w) {
			finished = append(finished, w)
		} else {
			resend = append(resend, w)
		}
	}
	p.setQueue(append(resend, p.queue...))

	if o.trouble == nil || a.err != nil {
		return finished, nil //nolint:nilerr // The accumulator has failed, so there is nothing to wait out.
	}
	// The topic may have been made anew.
	p.confirmed = time.Time{}
	signal(a.refreshes)
	if a.config.Impatient {
		return finished, nil
	}
	p.retryAt = now.Add(min(firstResendDelay<<min(p.failures, 8), longestResendDelay))
	p.failures++
	return finished, o.trouble
}

// An outcome says what becomes of the writes of one partition after a failure.
type outcome struct {
	finished, resend []*Write
	// batchBytes is the size limit for the batches to come.
	batchBytes int
	// trouble is an error that time may cure, if there was one.
	trouble error
}

// triage finds the culprits among writes that went in batches of at most batchBytes.
func triage(topic string, reported []*Write, batchBytes int, impatient bool) outcome {
	slices.SortFunc(reported, byTurn)
	reports := make([]refusal.Report, len(reported))
	for i, w := range reported {
		reports[i] = refusal.Report{Size: w.size, Reason: reasonFor(w.Err)}
	}
	verdict := refusal.Judge(reports, batchBytes)

	o := outcome{batchBytes: verdict.BatchBytes}
	for i, w := range reported {
		// Suspects go before all else, so only those count that nothing must precede.
		leads := len(o.resend) == 0 || o.resend[len(o.resend)-1].suspect
		w.suspect = leads && verdict.Findings[i] == refusal.Suspect
		w.split = slices.Contains(verdict.Splits, i)
		// One that was written behind a failure is written again, so that each key's last
		// record stays last.
		again := w.Err != nil || len(o.resend) > 0
		if verdict.Findings[i] == refusal.Culprit {
			w.Err, again = driver.Refused(topic, w.Err), false
		} else if w.Err != nil && reports[i].Reason == refusal.None && !errors.Is(w.Err, ErrNotSent) {
			o.trouble = driver.WriteError(topic, w.Err)
			w.Err, again = o.trouble, !impatient
		}
		if again {
			o.resend = append(o.resend, w)
		} else {
			o.finished = append(o.finished, w)
		}
	}
	return o
}

func reasonFor(err error) refusal.Reason {
	switch {
	case errors.Is(err, ErrNeighbor):
		return refusal.Neighbor
	case driver.Classify(err) != driver.RecordSpecific:
		return refusal.None
	case driver.IsTooLarge(err):
		return refusal.TooLarge
	default:
		return refusal.Invalid
	}
}

func byTurn(a, b *Write) int { return cmp.Compare(a.turn, b.turn) }
