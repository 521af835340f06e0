// Package observe shows what a pipeline is doing, and lets an operator step in.
//
// A [Monitor] serves liveness, readiness and a JSON [Status] that names the records
// holding the pipeline up. Its [Monitor.Controls] pause and resume the sources, and
// eject a stuck record.
//
// This package needs neither Prometheus nor OpenTelemetry. Its subpackages metrics
// and tracing add those, and server sets up everything at once.
package observe
