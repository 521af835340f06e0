package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/eddy/eddy/cmd/eddy/internal/group"
	"github.com/eddy/eddy/cmd/eddy/internal/triage"
	"github.com/eddy/eddy/kafka/deadletter"
)

const (
	pageSize = 50
	// These are in seconds.
	refreshBusy, refreshIdle = 2, 15
)

type lag struct {
	group.Group
	Err error
}

func (c *Console) overview(w http.ResponseWriter, r *http.Request) error {
	readings := c.readAll(r.Context(), pageWait)
	names, refresh := slices.Clone(c.config.Groups), refreshIdle
	for _, reading := range readings {
		if names = append(names, reading.groups...); reading.Counting {
			refresh = refreshBusy
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	lags := make([]lag, len(names))
	inParallel(names, func(i int, name string) {
		lags[i].Group, lags[i].Err = group.Describe(r.Context(), c.config.Cluster, name)
	})
	return c.render(w, http.StatusOK, "overview", page{Title: "Overview", Refresh: refresh, Data: struct {
		Topics []reading
		Groups []lag
	}{readings, lags}})
}

func (c *Console) causes(w http.ResponseWriter, r *http.Request, t *topic) error {
	ctx, cancel := context.WithTimeout(r.Context(), pageWait)
	defer cancel()
	reading := t.read(ctx)
	p := page{Title: "Causes", Topic: t.name, Data: reading}
	if reading.Counting {
		p.Refresh = refreshBusy
	}
	return c.render(w, http.StatusOK, "causes", p)
}

func queryOf(v url.Values) triage.Query {
	return triage.Query{
		Cause: v.Get("cause"), Group: v.Get("group"), Key: v.Get("key"), Text: v.Get("text"),
		Since: v.Get("since"), Until: v.Get("until"), State: v.Get("state"), Headers: v["header"],
	}
}

type listing struct {
	Query   triage.Query
	Problem error // with the filter
	Letters []deadletter.Letter
	// First and Next are URLs. First also serves to change all that the filter selects.
	First, Next string
	Paged       bool
	Form        url.Values // of the bulk action, which starts empty
}

func (c *Console) list(w http.ResponseWriter, r *http.Request, t *topic) error {
	values := r.URL.Query()
	from := values.Get("from")
	values.Del("from")
	view := listing{Query: queryOf(values), First: r.URL.Path + "?" + values.Encode(), Paged: from != ""}
	p := page{Title: "Dead letters", Topic: t.name, Data: &view}

	filter, err := view.Query.Filter(time.Now())
	if err == nil && view.Paged {
		filter.From, err = triage.ParsePosition(from)
	}
	if view.Problem = err; err != nil {
		return c.render(w, http.StatusBadRequest, "list", p)
	}
	queue, err := t.opened.Reopen(r.Context())
	if err != nil {
		return err
	}
	for l, err := range queue.Letters(r.Context(), filter) {
		if err != nil {
			return err
		}
		if len(view.Letters) == pageSize {
			values.Set("from", l.Position().String())
			view.Next = r.URL.Path + "?" + values.Encode()
			break
		}
		view.Letters = append(view.Letters, l)
	}
	return c.render(w, http.StatusOK, "list", p)
}

type letterView struct {
	deadletter.Letter
	Editor
	// These are kept when an edit is refused.
	Form    url.Values
	Problem error
}

// Drops reports whether the form asked to drop a header.
func (v letterView) Drops(name string) bool { return slices.Contains(v.Form["drop"], name) }

func (c *Console) letter(w http.ResponseWriter, r *http.Request, t *topic) error {
	_, l, err := findLetter(r, t)
	if err != nil {
		return err
	}
	return c.renderLetter(w, http.StatusOK, letterView{Letter: l, Editor: editorOf(l.Record.Value)})
}

func (c *Console) renderLetter(w http.ResponseWriter, status int, v letterView) error {
	return c.render(w, status, "letter", page{Title: v.Position().String(), Topic: v.Record.Topic, Data: v})
}

func findLetter(r *http.Request, t *topic) (queue *deadletter.Queue, l deadletter.Letter, err error) {
	at, err := triage.ParsePosition(r.PathValue("position"))
	if err != nil {
		return nil, l, failure{http.StatusNotFound, err}
	}
	if queue, err = t.opened.Reopen(r.Context()); err != nil {
		return nil, l, err
	}
	for l, err = range queue.Letters(r.Context(), deadletter.Filter{At: []deadletter.Position{at}, States: triage.AllStates}) {
		break // a position gives one letter or one error
	}
	return queue, l, err
}
