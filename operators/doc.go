// Package operators holds the steps that have state or timers, to be passed to
// [flow.Stream.Via], and the guards for a stage's calls: gates and idempotency.
// All are built on the public API of package flow.
//
// # Keys
//
// An operator that can work per key takes the key function as its first
// argument. Pass [NoKey] to treat all elements alike.
//
// # State
//
// State is kept in memory, apart for each source partition, and is dropped when
// the partition is revoked or the run stops. A key that occurs in two partitions
// therefore has two states. The number of keys is bounded; see [MaxKeys].
//
// [Windows], [Fold] and [Reduce] hold the commit back, so the log rebuilds their
// state after a restart. [Debounce], [Sample] and [Throttle] leave the records
// that wait in them uncommitted. [Scan], [DistinctUntilChanged] and [SkipFirst] start
// afresh.
//
// # Mistakes and failures
//
// A bad argument is reported by [flow.Stream.Run], at start. A function that
// panics fails its element. Functions are called one at a time, and should not
// wait.
package operators
