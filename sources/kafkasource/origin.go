package kafkasource

import (
	"time"

	"github.com/eddy/eddy/internal/lazy"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sources/kafkasource/internal/packed"
)

// An origin is a record as it was read. Most are never looked at again, so it stays packed.
// The element has other bytes, so whatever steps do to those, a dead letter carries the source's.
type origin struct {
	assignment *assignment
	packed     packed.Record
}

var _ lazy.OriginOf[kafka.Record] = (*origin)(nil)

// unpack fills an empty record as the pipeline is to see it. The bytes are the origin's.
func (o *origin) unpack(r *kafka.Record) {
	o.packed.Unpack(r)
	o.assignment.complete(r)
}

func (o *origin) record() (r kafka.Record) {
	o.unpack(&r)
	return r
}

func (o *origin) Get(lazy.Token) kafka.Record { return o.record() }
func (o *origin) Box(lazy.Token) any          { return o.record() }
func (o *origin) String() string              { return o.record().String() }

func (o *origin) WrittenAt() time.Time {
	if o.assignment.route.isRetry() {
		return o.record().Timestamp
	}
	return o.packed.Timestamp()
}

// A shuffledOrigin is the one that an element has brought through a shuffle.
type shuffledOrigin kafka.Record

var _ lazy.OriginOf[kafka.Record] = (*shuffledOrigin)(nil)

func (o *shuffledOrigin) Get(lazy.Token) kafka.Record { return kafka.Record(*o) }
func (o *shuffledOrigin) Box(lazy.Token) any          { return kafka.Record(*o) }
func (o *shuffledOrigin) String() string              { return kafka.Record(*o).String() }
func (o *shuffledOrigin) WrittenAt() time.Time        { return o.Timestamp }
