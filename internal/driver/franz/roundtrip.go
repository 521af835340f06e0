package franz

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// nearFetch keeps a pipeline busy whose broker is near. A larger fetch only takes memory, and is
	// more to discard at a pause.
	nearFetch = 6 << 20
	// bytesPerMillisecond is the rate for which a fetch grows with the round trip.
	bytesPerMillisecond = 400 << 10
)

// A roundTrip is the shortest time in which a broker has answered. It is safe for concurrent use.
type roundTrip struct {
	mu       sync.Mutex
	shortest time.Duration // zero until one has
}

// OnBrokerE2E implements [kgo.HookBrokerE2E]. It leaves out fetches, which wait for records.
func (r *roundTrip) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.Fetch.Int16() || e2e.Err() != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if took := e2e.DurationE2E(); r.shortest == 0 || took < r.shortest {
		r.shortest = took
	}
}

// usefulFetch returns the size beyond which a fetch brings records no faster.
func (r *roundTrip) usefulFetch() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(nearFetch, r.shortest.Milliseconds()*bytesPerMillisecond)
}
