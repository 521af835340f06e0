package console

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/eddy/eddy/cmd/eddy/internal/triage"
)

const (
	// planLife is how long a plan waits for its confirmation.
	planLife = 15 * time.Minute
	mostJobs = 100
)

// The phases of a job, in order. The template names them too.
const (
	counting = "counting"
	planned  = "planned"
	writing  = "writing"
	ended    = "ended"
)

// A job is one replay or discard. It has a goroutine of its own, so that closing
// the browser does not stop it.
type job struct {
	id        string
	topic     *topic
	order     triage.Order
	confirmed chan struct{}
	confirm   func()
	stop      context.CancelFunc

	mu    sync.Mutex
	state jobState
}

type jobState struct {
	Phase string
	// Seen counts the letters of this phase, and Total those of the plan.
	Seen, Total int
	Tally       triage.Tally
	Stopped     bool
	Err         error
}

// jobs are the recent jobs, oldest first.
type jobs struct {
	// writing holds a token while a job writes, so that two cannot send one letter.
	writing chan struct{}

	mu  sync.Mutex
	all []*job
}

func (js *jobs) add(j *job) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	if len(js.all) == mostJobs {
		i := slices.IndexFunc(js.all, func(j *job) bool { return !j.snapshot().Busy() })
		if i < 0 {
			return failure{http.StatusTooManyRequests, errors.New("too many replays and discards are under way; wait for them")}
		}
		js.all[i].stop()
		js.all = slices.Delete(js.all, i, i+1)
	}
	js.all = append(js.all, j)
	return nil
}

func (js *jobs) find(id string) (*job, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if i := slices.IndexFunc(js.all, func(j *job) bool { return j.id == id }); i >= 0 {
		return js.all[i], nil
	}
	return nil, failure{http.StatusNotFound, errors.New("the console no longer remembers this action; the list of dead letters shows what was done")}
}

// Busy reports whether the job will move on by itself.
func (s jobState) Busy() bool { return s.Phase == counting || s.Phase == writing }

func (j *job) snapshot() jobState {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state
}

func (j *job) update(change func(*jobState)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.state)
}

func (c *Console) startJob(w http.ResponseWriter, r *http.Request, t *topic, order triage.Order, confirmed bool) error {
	ctx, stop := context.WithCancel(c.work.ctx)
	j := &job{id: rand.Text(), topic: t, order: order, stop: stop, confirmed: make(chan struct{}), state: jobState{Phase: counting}}
	j.confirm = sync.OnceFunc(func() { close(j.confirmed) })
	if confirmed {
		j.state = jobState{Phase: writing, Total: 1}
		j.confirm()
	}
	if err := c.jobs.add(j); err != nil {
		stop()
		return err
	}
	c.work.wg.Go(func() {
		defer stop()
		tally, err := j.run(ctx, confirmed, c.jobs.writing)
		stopped := errors.Is(err, context.Canceled)
		if stopped {
			err = nil
		}
		j.update(func(s *jobState) { *s = jobState{Phase: ended, Tally: tally, Stopped: stopped, Err: err} })
	})
	http.Redirect(w, r, "/jobs/"+j.id, http.StatusSeeOther)
	return nil
}

func (j *job) run(ctx context.Context, confirmed bool, turn chan struct{}) (none triage.Tally, _ error) {
	step := func() { j.update(func(s *jobState) { s.Seen++ }) }
	if !confirmed {
		plan, err := j.order.Run(ctx, true, step)
		if err != nil {
			return none, err
		}
		if plan.Done == 0 {
			return plan, nil
		}
		j.update(func(s *jobState) { *s = jobState{Phase: planned, Tally: plan, Total: plan.Done + plan.Left} })
	}
	select {
	case <-j.confirmed:
	case <-time.After(planLife):
		return none, errors.New("the plan was not confirmed in time; make it again")
	case <-ctx.Done():
		return none, ctx.Err()
	}
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	defer j.topic.changed()
	return j.order.Run(ctx, false, step)
}

func (c *Console) steerJob(w http.ResponseWriter, r *http.Request) error {
	j, err := c.jobs.find(r.PathValue("id"))
	if err != nil {
		return err
	}
	confirmed := r.PostForm.Get("action") == "confirm"
	j.update(func(s *jobState) {
		if s.Phase == planned { // so that the next page no longer offers the plan
			if s.Phase = writing; confirmed {
				j.confirm()
			}
		}
	})
	if !confirmed {
		j.stop()
	}
	http.Redirect(w, r, "/jobs/"+j.id, http.StatusSeeOther)
	return nil
}

func (c *Console) showJob(w http.ResponseWriter, r *http.Request) error {
	j, err := c.jobs.find(r.PathValue("id"))
	if err != nil {
		return err
	}
	for start := time.Now(); j.snapshot().Busy() && time.Since(start) < pageWait; {
		time.Sleep(pageWait / 20)
	}
	view := struct {
		jobState
		Discard  bool
		Repaired bool
		Reason   string
	}{j.snapshot(), j.order.Discard, j.order.Options.Value != nil, j.order.Options.Reason}
	p := page{Title: "Replay", Topic: j.topic.name, Data: view}
	if view.Discard {
		p.Title = "Discard"
	}
	if view.Busy() {
		p.Refresh = refreshBusy
	}
	return c.render(w, http.StatusOK, "job", p)
}
