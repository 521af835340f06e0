package kafka

import (
	"context"

	"github.com/eddy/eddy/flow"
)

// Origin returns the record behind the element that a step was called for,
// whatever type the element has by now. Its bytes are what a dead letter would
// carry, and must not be changed. ok is false if the element did not come from
// one Kafka record.
func Origin(ctx context.Context) (r Record, ok bool) { return flow.Origin[Record](ctx) }
