package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/eddy/eddy/internal/browse"
	"github.com/eddy/eddy/internal/client"
	"github.com/eddy/eddy/internal/headers"
	"github.com/eddy/eddy/internal/replaylog"
	"github.com/eddy/eddy/kafka"
)

const (
	maxBatch      = 1000
	maxBatchBytes = 8 << 20
	// Under a rate limit, a second's records go in this many batches.
	batchesPerSecond = 10
)

// A Result counts the letters that a replay or discard came to.
type Result struct {
	// Done were replayed or discarded, or in a dry run would be.
	Done int
	// Left could not be, and keep their state.
	Left int

	_ struct{}
}

// An action is one replay or discard. It runs on the caller's goroutine.
type action struct {
	queue    *Queue
	router   *router // nil for a discard
	note     replaylog.Note
	rate     float64
	dryRun   bool
	progress func(Letter, error)

	limiter *rate.Limiter  // its burst is the size of a batch
	writer  *browse.Writer // opened for the first batch
	batch   []item
	bytes   int
	result  Result
}

type item struct {
	letter Letter
	replay kafka.Record
}

func (a *action) run(ctx context.Context, f Filter) (Result, error) {
	if len(a.note.Reason) > maxText {
		return Result{}, fmt.Errorf("the reason has %d bytes; shorten it to %d", len(a.note.Reason), maxText)
	}
	a.note.TopicID = a.queue.topic.ID
	a.limiter = rate.NewLimiter(rate.Inf, maxBatch)
	if a.rate > 0 {
		a.limiter = rate.NewLimiter(rate.Limit(a.rate), int(min(max(a.rate/batchesPerSecond, 1), maxBatch)))
	}
	defer func() {
		if a.writer != nil {
			a.writer.Close()
		}
	}()
	for l, err := range a.queue.Letters(ctx, f) {
		if err == nil {
			err = a.add(ctx, l)
		}
		if err != nil {
			return a.result, err
		}
	}
	err := a.flush(ctx)
	return a.result, err
}

func (a *action) add(ctx context.Context, l Letter) error {
	next := item{letter: l}
	var refusal, err error
	if a.router != nil {
		if next.replay, refusal, err = a.router.route(ctx, l); err != nil {
			return err
		}
	} else if l.State == Replayed {
		refusal = errors.New("it was replayed, and a discard would erase the record of that")
	}
	if refusal != nil || a.dryRun {
		a.report(l, refusal)
		return nil
	}
	a.batch, a.bytes = append(a.batch, next), a.bytes+headers.Size(l.Record)
	if len(a.batch) < a.limiter.Burst() && a.bytes < maxBatchBytes {
		return nil
	}
	return a.flush(ctx)
}

func (a *action) flush(ctx context.Context) (err error) {
	batch := a.batch
	if a.batch, a.bytes = nil, 0; len(batch) == 0 {
		return nil
	}
	if a.writer == nil {
		if a.writer, err = a.queue.log.openWriter(ctx); err != nil {
			return err
		}
	}
	// Unlike WaitN, this fails only when ctx has ended, and with its error.
	select {
	case <-time.After(a.limiter.ReserveN(time.Now(), len(batch)).Delay()):
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if a.router != nil {
		batch, err = a.send(batch)
	}
	return errors.Join(err, a.record(batch))
}

// send returns the items that the broker confirmed, even with an error.
func (a *action) send(batch []item) (sent []item, failure error) {
	records := make([]kafka.Record, len(batch))
	for i, it := range batch {
		records[i] = it.replay
	}
	for i, err := range a.writer.Write(records...) {
		if err == nil {
			sent = append(sent, batch[i])
			continue
		}
		err = fmt.Errorf("write to %s: %w", records[i].Topic, err)
		a.report(batch[i].letter, err)
		if client.Classify(err) != client.RecordSpecific {
			failure = cmp.Or(failure, err)
		}
	}
	return sent, failure
}

func (a *action) record(batch []item) (failure error) {
	note := a.note
	note.Time = time.Now().UnixMilli()
	entries := make([]kafka.Record, len(batch))
	for i, it := range batch {
		note.To = it.replay.Topic
		entries[i] = a.queue.log.entry(it.letter.Record, note)
	}
	for i, err := range a.writer.Write(entries...) {
		if err != nil {
			err = fmt.Errorf("write to the replay log %s: %w", a.queue.log.name, err)
			if a.router != nil {
				err = fmt.Errorf("sent but not recorded, so another replay would send it again: %w", err)
			}
			failure = cmp.Or(failure, err)
		}
		a.report(batch[i].letter, err)
	}
	return failure
}

func (a *action) report(l Letter, err error) {
	if err == nil {
		a.result.Done++
	} else {
		a.result.Left++
	}
	if a.progress != nil {
		a.progress(l, err)
	}
}
