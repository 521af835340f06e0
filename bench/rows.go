package main

import (
	"fmt"
	"runtime"
	"time"

	"github.com/eddy/eddy/bench/internal/work"
)

const (
	springJVM   = "spring"
	parallelJVM = "parallel"
	exactlyOnce = "eddy-exactly-once"
	handlerTime = 10 * time.Millisecond

	eddy      = "eddy"
	eddyFranz = "eddy on franz-go"
	release   = "eddy's release"
	loop      = "confluent loop"
	spring    = "Spring Kafka (JVM)"
)

func allRows() []row {
	return []row{
		chainRow(), stageRow(8), stageRow(64), consumeRow(), metricsRow(), transformRow(), exactlyOnceRow(),
		distantRow(), distantLatencyRow(),
		slowRow(), processesRow(), retryStormRow(), heavyStormRow(), stuckRow(), catchUpRow(), backoffRow(), idleRow(), flatRow(), stalledRow(),
		countRow(), windowRow(), joinRow(), slowStateRow(), restoreRow(), keysRow(),
	}
}

// enter returns a contestant that runs program on job.
func enter(name, program string, job work.Job) contestant {
	job.Program = program
	return contestant{name: name, job: job}
}

// records sizes a turn for a contestant much slower or faster than the others.
func (c contestant) records(n int) contestant { c.job.Records = n; return c }

func (c contestant) order(o work.Order) contestant { c.job.Order = o; return c }

func (c contestant) oneRound() contestant { c.once = true; return c }

func (c contestant) onFranz() contestant { c.job.Client = "franz"; return c }

func (c contestant) released() contestant { c.release = true; return c }

func (c contestant) java(folder string, consumers int) contestant {
	c.jvm, c.job.Consumers = folder, consumers
	return c
}

func chainRow() row {
	job := work.Job{Records: 1_000_000, Order: work.InOrder}
	return row{
		name: "chain", about: "Map, filter and map over ints. The faster contestants get more of them.",
		inMemory: true, measure: inMemory((*work.Job).CheckChain), columns: []metric{nanoseconds, allocations},
		contestants: []contestant{
			enter(eddy, "eddy-chain", job).records(20_000_000),
			enter("go-streams", "go-streams-chain", job),
			enter("rill", "rill-chain", job),
			enter("ro", "ro-chain", job).records(5_000_000),
			enter("iter.Seq", "seq-chain", job).records(20_000_000),
		},
		targets: []target{
			{ratio(nanoseconds, "go-streams", eddy), atLeast, 50},
			{ratio(nanoseconds, "ro", eddy), atLeast, 5},
			{own(allocations, eddy), under, 0.001}, // starting a run allocates
		},
	}
}

func stageRow(workers int) row {
	job := work.Job{Records: 1_000_000, Workers: workers}
	r := row{
		name:     fmt.Sprint("stage-", workers),
		about:    fmt.Sprintf("A stage of %d workers that does nothing; keyed, it has %d keys. rill has no keyed stage, and go-streams none in order.", workers, work.IntKeys),
		inMemory: true, measure: inMemory((*work.Job).Check), columns: []metric{nanoseconds, allocations},
		targets: []target{
			{ratio(nanoseconds, "rill unordered", "eddy unordered"), atLeast, 2},
			{ratio(nanoseconds, "rill in order", "eddy in order"), atLeast, 2},
			{ratio(nanoseconds, "rill unordered", "eddy keyed"), atLeast, 2},
		},
	}
	add := func(mode string, order work.Order, libraries ...string) {
		for _, library := range libraries {
			r.contestants = append(r.contestants, enter(library+" "+mode, library+"-stage", job).order(order))
		}
	}
	add("unordered", work.Unordered, eddy, "rill", "go-streams", "pool")
	add("keyed", work.ByKey, eddy, "go-streams", "pool")
	add("in order", work.InOrder, eddy, "rill", "pool")
	return r
}

var consuming = work.Job{Records: 2_000_000, Keys: 100_000, Partitions: 6}

func consumeRow() row {
	return row{
		name: "consume",
		about: "Consume 200-byte records with 100,000 keys from 6 partitions, committing each second. eddy's handler is " +
			"a stage with retries, or fused a TryMap. The loop has fetch.queue.backoff.ms=10 and fetch.wait.max.ms=100.",
		measure: drainShared, columns: []metric{perSecond, cpuEach, peakMemory},
		contestants: []contestant{
			enter(eddy, "eddy", consuming),
			enter(eddyFranz, "eddy", consuming).onFranz(),
			enter(release, "eddy", consuming).released(),
			enter("eddy fused", "eddy-fused", consuming).oneRound(),
			enter(loop, "loop", consuming),
			enter("confluent defaults", "loop-defaults", consuming).oneRound(),
			enter("franz-go", "franz-go", consuming),
		},
		targets: []target{
			{ratio(perSecond, eddy, loop), atLeast, 0.85},
			{ratio(perSecond, eddyFranz, "franz-go"), atLeast, 0.5},
			{ratio(perSecond, eddy, release), atLeast, 1},
			{ratio(perSecond, eddyFranz, release), atLeast, 2.4},
		},
	}
}

func metricsRow() row {
	const observed = "eddy with metrics"
	return row{
		name: "metrics", about: "The work of consume, without and with Prometheus metrics that are scraped each second.",
		measure: drainShared, columns: []metric{perSecond, peakMemory},
		contestants: []contestant{enter(eddy, "eddy", consuming), enter(observed, "eddy-metrics", consuming)},
		targets:     []target{{ratio(perSecond, observed, eddy), above, 0.9}},
	}
}

var transforming = work.Job{Records: 600_000, Keys: 100_000, Partitions: 6}

func transformRow() row {
	return row{
		name: "transform",
		about: "Consume, decode JSON and produce JSON, until all is confirmed; nothing is committed before its output is. " +
			"Spring has a batch listener on each core.",
		measure: transform, columns: []metric{perSecond, cpuEach},
		contestants: []contestant{
			enter(eddy, "eddy-transform", transforming),
			enter(eddyFranz, "eddy-transform", transforming).onFranz(),
			enter(release, "eddy-transform", transforming).released(),
			enter(loop, "loop-transform", transforming),
			enter(spring, "spring-transform", transforming).java(springJVM, min(runtime.NumCPU(), transforming.Partitions)),
		},
		targets: []target{
			{ratio(perSecond, eddy, loop), atLeast, 0.9},
			{ratio(perSecond, eddy, spring), above, 1},
			{ratio(perSecond, eddyFranz, spring), atLeast, 1},
			{ratio(perSecond, eddy, release), atLeast, 1},
			{ratio(perSecond, eddyFranz, release), atLeast, 2.1},
		},
	}
}

func exactlyOnceRow() row {
	const transactional, released = "eddy exactly-once", release + " exactly-once"
	return row{
		name: "exactly-once", about: "The work of transform, without and with transactions. With them, the clock runs until the last commit.",
		measure: transform, columns: []metric{perSecond, peakMemory},
		contestants: []contestant{
			enter(eddy, "eddy-transform", transforming),
			enter(transactional, exactlyOnce, transforming),
			enter(eddyFranz, "eddy-transform", transforming).onFranz(),
			enter(eddyFranz+" exactly-once", exactlyOnce, transforming).onFranz(),
			enter(released, exactlyOnce, transforming).released(),
		},
		targets: []target{
			{ratio(perSecond, transactional, eddy), atLeast, 0.7}, {ratio(perSecond, transactional, released), atLeast, 1},
			{ratio(perSecond, eddyFranz+" exactly-once", eddyFranz), atLeast, 0.9},
		},
	}
}

func slowRow() row {
	const reactor, parallel = "Reactor flatMap (JVM)", "Parallel Consumer (JVM)"
	job := work.Job{Records: 300_000, Keys: 100_000, Partitions: 6, Workers: 1000, Delay: handlerTime}
	return row{
		name: "slow",
		about: "A handler of 10 ms on 1,000 workers, 6 partitions and 100,000 keys: the limit is 100,000 records/s. " +
			"Spring has a thread for each partition. Reactor keeps no key order.",
		measure: drain, columns: []metric{perSecond, ofLimit},
		contestants: []contestant{
			enter(eddy, "eddy", job),
			enter(eddyFranz, "eddy", job).onFranz(),
			enter(release, "eddy", job).released(),
			enter(spring, "spring", job).java(springJVM, job.Partitions).records(1800),
			enter(reactor, "reactor", job).java(parallelJVM, 1).order(work.Unordered),
			enter(parallel, "parallel-consumer", job).java(parallelJVM, 1).records(100_000),
		},
		targets: []target{
			{own(ofLimit, eddy), atLeast, 0.8},
			{own(ofLimit, eddyFranz), atLeast, 0.93},
			{ratio(perSecond, eddy, spring), atLeast, 1},
			{ratio(perSecond, eddy, reactor), atLeast, 1},
			{ratio(perSecond, eddy, parallel), atLeast, 1},
		},
	}
}

func processesRow() row {
	const one, two, four = "eddy, 1 process", "eddy, 2 processes", "eddy, 4 processes"
	group := func(name string, processes int) contestant {
		return enter(name, "eddy", work.Job{
			Records: 50_000 * processes, Keys: 100_000, Partitions: 12, Workers: 250, Delay: handlerTime, Processes: processes,
		})
	}
	return row{
		name: "processes", about: "A handler of 10 ms on 12 partitions, in a group of processes with 250 workers each.",
		measure: drain, columns: []metric{perSecond, ofLimit},
		contestants: []contestant{group(one, 1), group(two, 2), group(four, 4)},
		targets:     []target{{ratio(perSecond, two, one), atLeast, 1.5}, {ratio(perSecond, four, two), atLeast, 1.5}},
	}
}

func retryStormRow() row {
	const undisturbed = "eddy, no failures"
	// A prime number of keys spreads the failures over them.
	calm := work.Job{Records: 5000, Keys: 997, Partitions: 24, Workers: 64, Delay: handlerTime, Timed: true}
	job := calm
	job.FailFrom, job.FailEvery = stormLeadIn, 100
	return row{
		name: stormRow,
		about: "1,000 records/s of 10 ms each, on 997 keys. After the first second, 1% fail three times, a second apart. The figures are " +
			"for keys that never fail, from sending to the handler's end. There are 24 partitions, so that Spring's thread for each " +
			"keeps up while nothing fails. Retry topics keep no key order.",
		measure: storm, columns: []metric{p99, p50},
		contestants: []contestant{
			enter(undisturbed, "eddy", calm),
			enter(eddy, "eddy", job),
			enter("go-streams Keyed", "go-streams", job).oneRound(),
			enter("Spring DefaultErrorHandler (JVM)", "spring", job).java(springJVM, job.Partitions).oneRound(),
			enter("Spring retry topics (JVM)", "spring-retry-topics", job).java(springJVM, job.Partitions).order(work.Unordered).oneRound(),
		},
		targets: []target{{ratio(p99, eddy, undisturbed), atMost, 1.25}},
	}
}

func heavyStormRow() row {
	const undisturbed = eddyFranz + ", no failures"
	calm := work.Job{Records: 5000, Keys: 5000, Partitions: 24, Workers: 64, Delay: handlerTime, Timed: true}
	job := calm
	job.FailFrom, job.FailEvery = stormLeadIn, 10
	return row{
		name: "heavy-storm", about: "The work of storm, but each record has a key of its own, and 10% fail.",
		measure: storm, columns: []metric{p99, p50},
		contestants: []contestant{enter(undisturbed, "eddy", calm).onFranz(), enter(eddyFranz, "eddy", job).onFranz()},
		targets:     []target{{ratio(p99, eddyFranz, undisturbed), atMost, 1.1}},
	}
}

func backoffRow() row {
	return row{
		name: "backoff", about: "Kafka records that all wait for a retry, each with its own key. Bytes are Go's live heap and stacks.",
		measure: backoff, columns: []metric{overhead, goroutines},
		contestants: []contestant{enter(eddy, "eddy-backoff", work.Job{Records: 100_000, Keys: 100_000, Partitions: 6, Workers: 8})},
		targets:     []target{{own(overhead, eddy), under, 1000}, {own(goroutines, eddy), under, 100}},
	}
}

func idleRow() row {
	job := work.Job{Records: 21, Keys: 6, Partitions: 6, Timed: true}
	return row{
		name: "idle", about: "The CPU of a consumer that gets nothing, and then the time from sending a lone record to its handler.",
		measure: idle, columns: []metric{idleCPU, p50},
		contestants: []contestant{enter(eddy, "eddy", job), enter(eddyFranz, "eddy", job).onFranz().oneRound(), enter(loop, "loop", job)},
		targets:     []target{{own(idleCPU, eddy), under, 1}, {difference(p50, eddy, loop), atMost, 2}},
	}
}

func flatRow() row {
	times := func(name string, records, keys, partitions int) contestant {
		return enter(name, "eddy", work.Job{Records: 250_000 * records, Keys: 10_000 * keys, Partitions: 6 * partitions, Workers: 8}).onFranz()
	}
	r := row{
		name: "flat", about: "Consume on franz-go through 8 workers, with 10,000 keys on 6 partitions, and at ten times each size.",
		measure: drainShared, columns: []metric{nanoseconds, peakMemory},
		contestants: []contestant{
			times(eddy, 1, 1, 1), times("eddy, 10x records", 10, 1, 1), times("eddy, 10x keys", 1, 10, 1),
			times("eddy, 10x partitions", 1, 1, 10), times("eddy, 10x all", 10, 10, 10),
		},
	}
	for _, c := range r.contestants[1:] {
		for _, m := range r.columns {
			r.targets = append(r.targets, target{ratio(m, c.name, eddy), atMost, 1.25})
		}
	}
	return r
}
