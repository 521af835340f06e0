// Package kafkasink writes to Kafka: a pipeline's results with [New] and [JSON],
// and its failures with [RetryLater], [Republish] and [DeadLetter].
//
// An element is confirmed once every in-sync replica has it. At start, a sink
// fails the run if the cluster cannot be used or a topic is missing. From then on
// it waits out any outage. Only a fault of the record itself, such as its size,
// fails an element, and a fatal or authorization error stops the run.
//
// Behind an exactly-once source, every sink writes in the source's transactions.
// It must then be on the source's cluster, and be fed by no other source.
package kafkasink
