package deadletter

import (
	"context"

	"github.com/eddy/eddy/internal/replaylog"
)

// DiscardOptions adjust a [Queue.Discard]. The fields are as in [ReplayOptions].
type DiscardOptions struct {
	Reason   string
	DryRun   bool
	Progress func(Letter, error)

	_ struct{}
}

// Discard records in the replay log that the letters that f selects need no
// replay. They stay in the topic, and a filter for [Discarded] can still replay
// them. A letter that was replayed is left as it is. The Result is valid
// even with an error.
func (q *Queue) Discard(ctx context.Context, f Filter, o DiscardOptions) (Result, error) {
	work := &action{
		queue: q, dryRun: o.DryRun, progress: o.Progress,
		note: replaylog.Note{Action: replaylog.Discarded, Reason: o.Reason},
	}
	return work.run(ctx, f)
}
