package triage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/eddy/eddy/cmd/eddy/internal/show"
	"github.com/eddy/eddy/kafka/deadletter"
)

// mostLines bounds each of a tally's lists, since records choose their own origins.
const mostLines = 20

// An Order is a replay or a discard.
type Order struct {
	Queue   *deadletter.Queue
	Filter  deadletter.Filter
	Discard bool
	// Options of a discard are only Reason.
	Options deadletter.ReplayOptions
}

// A Tally is what an order did, or would do. Its text is safe to show.
type Tally struct {
	Done, Left int
	// Routes say where letters go, and Refusals why others stay.
	Routes, Refusals []string
	// Warnings say who else will see the records.
	Warnings []string
}

type route struct {
	topic, group string
	shared       bool // it is the topic that the record came from
}

// Run carries out the order, or for a dry run only counts. It calls step for each letter.
func (o Order) Run(ctx context.Context, dryRun bool, step func()) (Tally, error) {
	var t Tally
	routes := map[route]int{}
	progress := func(l deadletter.Letter, err error) {
		step()
		if err != nil {
			if len(t.Refusals) < mostLines {
				t.Refusals = append(t.Refusals, fmt.Sprintf("%s: %s", l.Position(), show.Line(show.Error(err))))
			}
		} else if r := o.routeOf(l); !o.Discard && (len(routes) < mostLines || routes[r] > 0) {
			routes[r]++
		}
	}
	var result deadletter.Result
	var err error
	if o.Discard {
		result, err = o.Queue.Discard(ctx, o.Filter, deadletter.DiscardOptions{Reason: o.Options.Reason, DryRun: dryRun, Progress: progress})
	} else {
		o.Options.DryRun, o.Options.Progress = dryRun, progress
		result, err = o.Queue.Replay(ctx, o.Filter, o.Options)
	}
	t.Done, t.Left = result.Done, result.Left
	if more := t.Left - len(t.Refusals); more > 0 {
		t.Refusals = append(t.Refusals, fmt.Sprintf("and %s more", show.Number(more)))
	}
	t.describe(routes)
	return t, err
}

func (o Order) routeOf(l deadletter.Letter) route {
	r := route{topic: cmp.Or(o.Options.To, l.Origin.Topic), group: o.Options.Group}
	if r.shared = r.topic == l.Origin.Topic; r.shared && !o.Options.AllGroups {
		r.group = cmp.Or(r.group, l.Origin.Group)
	}
	return r
}

func (t *Tally) describe(routes map[route]int) {
	listed := 0
	for _, r := range slices.SortedFunc(maps.Keys(routes), func(a, b route) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.group, b.group))
	}) {
		audience := "every group"
		if r.group != "" {
			audience = "group " + show.Short(r.group, 100)
		}
		listed += routes[r]
		t.Routes = append(t.Routes, fmt.Sprintf("%s to %s, for %s", show.Number(routes[r]), r.topic, audience))
		if warning := Warning(r.topic, r.group); r.shared && !slices.Contains(t.Warnings, warning) {
			t.Warnings = append(t.Warnings, warning)
		}
	}
	if listed > 0 && listed < t.Done {
		t.Routes = append(t.Routes, show.Number(t.Done-listed)+" elsewhere")
	}
}

// Warning says who will see a record that is replayed to its origin for a group, or for all.
func Warning(topic, group string) string {
	topic = show.Short(topic, 250)
	if group == "" {
		return fmt.Sprintf("Every consumer of %s will process a replayed record again, including those that had no trouble with it.", topic)
	}
	return fmt.Sprintf("Other groups that read %s with eddy skip a replayed record. Any other consumer will process it again.", topic)
}
