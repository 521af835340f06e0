package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"

	"github.com/eddy/eddy/bench/internal/work"
)

const (
	stormRow      = "storm"
	stormInterval = time.Millisecond
	// stormLeadIn is the number of records before the first that fails. They are
	// drawn, but left out of the figures.
	stormLeadIn = 1000
	// stormStep is the span of sending times that makes one point.
	stormStep = 250 * time.Millisecond
)

// A point is the 99th percentile of the healthy records sent in one step.
type point struct{ at, p99 time.Duration }

func storm(ctx context.Context, t *turn) (sample, error) {
	if err := t.start(ctx); err != nil {
		return sample{}, err
	}
	if err := t.awaitGroup(ctx); err != nil {
		return sample{}, err
	}
	start := time.Now()
	sent, took, err := t.paced(ctx, stormInterval)
	if err != nil {
		return sample{}, err
	}
	s, err := stormSample(t.job, sent, took)
	s.elapsed = time.Since(start)
	return s, err
}

// stormSample sums up the healthy keys, which are those with no record that fails.
func stormSample(job work.Job, sent []int64, took []time.Duration) (sample, error) {
	sick := map[int]bool{}
	for id := range job.Records {
		if !job.Fails(id) {
			continue
		}
		sick[job.Key(id)] = true
		if took[id] < work.Failures*work.Backoff*95/100 {
			return sample{}, work.Wrong("record %d was through its retries in %v", id, took[id])
		}
	}
	var healthy []time.Duration
	steps := make([][]time.Duration, time.Duration(sent[len(sent)-1]-sent[0])/stormStep+1)
	for id := range job.Records {
		if sick[job.Key(id)] {
			continue
		}
		step := time.Duration(sent[id]-sent[0]) / stormStep
		steps[step] = append(steps[step], took[id])
		if id >= stormLeadIn {
			healthy = append(healthy, took[id])
		}
	}
	if len(healthy) == 0 {
		return sample{}, errors.New("every key has a record that fails; lower -scale")
	}
	s := sample{figures: map[metric]float64{
		p50: milliseconds(quantile(healthy, 0.5)), p99: milliseconds(quantile(healthy, 0.99)),
	}}
	for i, step := range steps {
		if len(step) > 0 {
			s.series = append(s.series, point{time.Duration(i)*stormStep + stormStep/2, quantile(step, 0.99)})
		}
	}
	return s, nil
}

// plotStorm draws each contestant's median round.
func plotStorm(file string, o outcome) error {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("Latency of healthy keys: from %v on, 1%% of records fail three times", stormLeadIn*stormInterval)
	p.X.Label.Text, p.Y.Label.Text = "Time of sending (s)", fmt.Sprintf("99th percentile of each %v (ms)", stormStep)
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, vg.Points(8)
	p.Legend.Padding = vg.Points(3)
	p.Add(plotter.NewGrid())
	drawn := 0
	for _, s := range o.standings {
		if s.err != nil {
			continue
		}
		var xys plotter.XYs
		for _, pt := range s.medianSample(p99).series {
			xys = append(xys, plotter.XY{X: pt.at.Seconds(), Y: milliseconds(pt.p99)})
		}
		line, marks, err := plotter.NewLinePoints(xys)
		if err != nil {
			return err
		}
		line.Color, line.Width = plotutil.DarkColors[drawn%len(plotutil.DarkColors)], vg.Points(1.5)
		marks.Color, marks.Shape = line.Color, plotutil.Shape(drawn)
		p.Add(line, marks)
		p.Legend.Add(s.name, line, marks)
		drawn++
	}
	if drawn == 0 {
		return errors.New("no contestant finished the storm, so there is nothing to plot")
	}
	p.X.Min, p.Y.Min, p.Y.Max = 0, 10, max(1.5*p.Y.Max, 100)
	return p.Save(22*vg.Centimeter, 13*vg.Centimeter, file)
}
