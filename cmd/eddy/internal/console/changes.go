package console

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/eddy/eddy/cmd/eddy/internal/triage"
	"github.com/eddy/eddy/kafka/deadletter"
)

func orderOf(r *http.Request) (o triage.Order, err error) {
	form := r.PostForm
	action := form.Get("action")
	if action != "replay" && action != "discard" {
		return o, failure{http.StatusBadRequest, fmt.Errorf("%q is not an action; use replay or discard", action)}
	}
	o.Discard = action == "discard"
	o.Options = deadletter.ReplayOptions{
		Reason: form.Get("reason"), To: strings.TrimSpace(form.Get("to")), AllGroups: form.Has("all-groups"), DropHeaders: form["drop"],
	}
	if rate := form.Get("rate"); rate != "" {
		if o.Options.Rate, err = strconv.ParseFloat(rate, 64); err != nil {
			return o, failure{http.StatusBadRequest, fmt.Errorf("%q is not a rate; give a number of records a second", rate)}
		}
	}
	return o, nil
}

// changeMany plans a change of all that a filter selects, and waits for it to be confirmed.
func (c *Console) changeMany(w http.ResponseWriter, r *http.Request, t *topic) error {
	order, err := orderOf(r)
	if err != nil {
		return err
	}
	if order.Filter, err = queryOf(r.URL.Query()).Filter(time.Now()); err != nil {
		return failure{http.StatusBadRequest, err}
	}
	if order.Queue, err = t.opened.Reopen(r.Context()); err != nil {
		return err
	}
	return c.startJob(w, r, t, order, false)
}

// changeOne acts at once, since the letter and the warning were on the page.
func (c *Console) changeOne(w http.ResponseWriter, r *http.Request, t *topic) error {
	order, err := orderOf(r)
	if err != nil {
		return err
	}
	queue, l, err := findLetter(r, t)
	if err != nil {
		return err
	}
	// A replayed letter is left out, so that a second click sends nothing.
	order.Queue, order.Filter = queue, deadletter.Filter{At: []deadletter.Position{l.Position()}, States: []deadletter.State{deadletter.Pending}}
	if order.Discard {
		return c.startJob(w, r, t, order, true)
	}
	order.Filter.States = append(order.Filter.States, deadletter.Discarded)

	view := letterView{Letter: l, Editor: editorOf(l.Record.Value), Form: r.PostForm}
	if r.PostForm.Has("value") {
		view.Draft = r.PostForm.Get("value")
		order.Options.Value, view.Problem = edited(l.Record.Value, view.Draft, r.PostForm.Has("unchecked"))
	}
	// Find any objection now, while the page can still give the edit back.
	if view.Problem == nil {
		var plan triage.Tally
		if plan, view.Problem = order.Run(r.Context(), true, func() {}); plan.Left > 0 {
			view.Problem = errors.New(plan.Refusals[0])
		}
	}
	if view.Problem != nil {
		return c.renderLetter(w, http.StatusUnprocessableEntity, view)
	}
	return c.startJob(w, r, t, order, true)
}
