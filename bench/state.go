package main

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eddy/eddy/bench/internal/work"
)

const (
	streamsJVM = "streams"
	streams    = "Kafka Streams (JVM)"
)

func stateRow(kind work.Stateful, about string) row {
	job := work.Job{Stateful: kind, Records: 500_000, Keys: 100_000, Partitions: 6}
	return row{
		name: string(kind), about: about, measure: drainToOutput, columns: []metric{perSecond},
		contestants: []contestant{
			enter(eddyFranz, "eddy-"+string(kind), job).onFranz(),
			enter(eddy, "eddy-"+string(kind), job).oneRound(),
			enter(streams, string(kind), job).java(streamsJVM, min(runtime.NumCPU(), job.Partitions)),
		},
		targets: []target{{ratio(perSecond, eddyFranz, streams), atLeast, 0.7}, {ratio(perSecond, eddyFranz, streams), atLeast, 1}},
	}
}

func countRow() row {
	r := stateRow(work.Counting, "Count by the records' 100,000 keys, and write each count, exactly once. Kafka Streams has RocksDB, "+
		"and a thread on each core. Neither shuffles: eddy has state.Partitioned, but for the last contestant.")
	r.contestants = append(r.contestants, enter(eddyFranz+", shuffled", "eddy-count-shuffled", r.contestants[0].job).oneRound())
	return r
}

func windowRow() row {
	return stateRow(work.Windowing, "Decode JSON, regroup by 1,000 regions, and add up in windows of 10 s by event time, exactly once. "+
		"Kafka Streams writes updates, and needs a grace of the whole backlog to drop nothing.")
}

func joinRow() row {
	return stateRow(work.Joining, "Decode JSON, and join each record with one of another key within a second, exactly once. "+
		"Kafka Streams needs a grace of the whole backlog to drop nothing.")
}

func slowStateRow() row {
	job := work.Job{Stateful: work.Counting, Records: 300_000, Keys: 100_000, Partitions: 6, Workers: 1000, Delay: handlerTime}
	return row{
		name: "slow-state", about: "The work of count, with a call of 10 ms in the stateful step. eddy has 1,000 workers, and Kafka Streams a thread for each partition.",
		measure: drainToOutput, columns: []metric{perSecond, ofLimit},
		contestants: []contestant{
			enter(eddyFranz, "eddy-count", job).onFranz(),
			enter(streams, "count", job).java(streamsJVM, job.Partitions).records(1800).oneRound(),
		},
		targets: []target{{own(ofLimit, eddyFranz), atLeast, 0.75}, {own(ofLimit, eddyFranz), atLeast, 0.85}},
	}
}

func restoreRow() row {
	job := work.Job{Stateful: work.Counting, Records: 1_000_000, Keys: 1_000_000, Partitions: 6}
	return row{
		name: "restore", about: "From a start with an empty disk and 1,000,000 counts in the changelog, until each partition has counted on.",
		measure: restore, columns: []metric{restoreTime},
		contestants: []contestant{
			enter(eddyFranz, "eddy-count", job).onFranz().oneRound(),
			enter(eddy, "eddy-count", job).oneRound(),
			enter(streams, "count", job).java(streamsJVM, 1).oneRound(),
		},
		targets: []target{{ratio(restoreTime, eddyFranz, streams), atMost, 1}},
	}
}

func keysRow() row {
	const few, many = "1,000,000 keys", "10,000,000 keys"
	keys := func(name string, n int) contestant {
		return enter(name, "eddy-keep", work.Job{Stateful: work.Counting, Records: n, Keys: n, Partitions: 6}).onFranz().oneRound()
	}
	return row{
		name: "keys", about: "Store 200 bytes for each key, on franz-go.",
		measure: drainShared, columns: []metric{peakMemory, perSecond},
		contestants: []contestant{keys(few, 1_000_000), keys(many, 10_000_000)},
		targets:     []target{{own(peakMemory, many), under, 512}, {ratio(peakMemory, many, few), atMost, 2}},
	}
}

func drainToOutput(ctx context.Context, t *turn) (_ sample, err error) {
	if t.job.Output, err = t.broker.newTopic(ctx, t.job.Partitions); err != nil {
		return sample{}, err
	}
	return drain(ctx, t)
}

// restore lets a contestant count its records, and times another that goes on with a few more.
func restore(ctx context.Context, t *turn) (sample, error) {
	const more = 100
	first, err := drainToOutput(ctx, t)
	if err != nil {
		return sample{}, err
	}
	if !t.keepsProcess {
		if t.procs[0], err = startGo(ctx, ""); err != nil {
			return sample{}, err
		}
		defer t.procs[0].kill()
	}
	before := t.job
	t.job.Records = min(more, t.job.Records)
	if err := t.broker.stock(ctx, t.job, func() error { return nil }); err != nil {
		return sample{}, err
	}
	began := time.Now()
	if _, err := t.ask(work.Start); err != nil {
		return sample{}, err
	}
	if err := t.awaitHandled(ctx); err != nil {
		return sample{}, err
	}
	r, err := t.ask(work.Stop)
	if err != nil {
		return sample{}, err
	}
	want, records := before.Results()
	added, _ := t.job.Results()
	for key, n := range added {
		want[key] += n
	}
	took := time.Duration(r.Last - began.UnixNano())
	return sample{elapsed: first.elapsed, figures: map[metric]float64{restoreTime: took.Seconds()}},
		t.broker.checkResults(ctx, t.job.Output, want, records+t.job.Records)
}

// writeClosers ends each partition with a record from an hour later, whose window stays open.
func writeClosers(ctx context.Context, client *kgo.Client, job work.Job) error {
	var errs []error
	for partition := range int32(job.Partitions) {
		id := job.Records + int(time.Hour.Milliseconds())
		r := &kgo.Record{Partition: partition, Timestamp: work.Time(id)}
		r.Key, r.Value = job.Record(id)
		errs = append(errs, client.ProduceSync(ctx, r).FirstErr())
	}
	return errors.Join(errs...)
}

// checkResults wants those last values in a topic and, unless it is 0, that number of records.
func (b *broker) checkResults(ctx context.Context, topic string, want map[string]int, records int) error {
	got, read := map[string]int{}, 0
	err := b.readAll(ctx, topic, func(r *kgo.Record) (err error) {
		read++
		got[string(r.Key)], err = strconv.Atoi(string(r.Value))
		return err
	})
	if err == nil && (!maps.Equal(got, want) || records > 0 && read != records) {
		return work.Wrong("the output's %d records on %d keys are not the %d results that are due", read, len(got), len(want))
	}
	return err
}
