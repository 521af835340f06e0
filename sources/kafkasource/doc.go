// Package kafkasource reads Kafka topics as a member of a consumer group.
//
// A record is committed only once it is settled: everything derived from it was
// confirmed by a sink, filtered out, or confirmed by a failure handler. Records
// that finish beyond an unsettled one are noted in the commit's metadata, and are
// not read again after a restart or a rebalance.
//
// Polling never waits for a step, so no backoff can cost group membership. A
// partition that has used its [Credit] is paused while the others flow.
//
// Stages keep records in order by topic, partition and key. Records with a nil
// key are independent.
package kafkasource
