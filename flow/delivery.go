package flow

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/internal/safeerr"
)

// A delivery is one offer of a job to an asynchronous sink. Each element in the sink has
// one, so what the usual one does without is behind pointers.
type delivery struct {
	stage    *stage
	job      *job
	attempt  int32
	answered atomic.Bool
	began    time.Duration
	heard    *audience // nil if there is no gate or hook to tell
	// early is the verdict of a sink that confirmed before Send returned. The stage's
	// lock guards it.
	early *verdict
}

var confirmed = verdict{fate: succeeded}

func newDelivery(s *stage, j *job, attempt int, heard audience) *delivery {
	d := j.delivery
	if j.delivery = nil; d == nil {
		d = new(delivery)
	}
	d.stage, d.job, d.attempt, d.began = s, j, int32(attempt), heard.began
	if heard.gates != nil || heard.done != nil {
		d.heard = new(heard)
	}
	return d
}

// send makes the offer, then takes the lock and applies the verdict, which is pending
// if the sink has accepted the job and not yet confirmed it.
func (s *stage) send(ctx context.Context, d *delivery) {
	var v verdict
	if err := call(ctx, d.job.task, d.confirm); err != nil && !d.answered.Swap(true) {
		v = d.judge(err, false)
	}
	s.mu.Lock()
	if v.fate == pending && d.early != nil {
		v = *d.early
	}
	s.apply(d.job, v)
}

func (d *delivery) confirm(err error) {
	if d.answered.Swap(true) {
		return
	}
	s, v := d.stage, d.judge(safeerr.Of(err), true)
	s.mu.Lock()
	defer s.unlock()
	if d.job.state == running {
		if d.early = &confirmed; v.fate != succeeded {
			d.early = new(v)
		}
		return
	}
	s.apply(d.job, v)
	s.rouse()
}

func (d *delivery) judge(err error, wasAccepted bool) verdict {
	s, heard := d.stage, audience{began: d.began}
	if d.heard != nil {
		heard = *d.heard
	}
	// Acceptance freed the key, so to offer an element again would reorder it.
	isExcused := s.report(d.job.scope, err, heard) && (!wasAccepted || s.step.catches)
	return s.judge(d.job, int(d.attempt), err, isExcused)
}
