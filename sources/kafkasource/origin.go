package kafkasource

import (
	"time"

	"github.com/eddy/eddy/internal/lazy"
	"github.com/eddy/eddy/internal/wire/stores"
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
type shuffledOrigin struct {
	group   string
	encoded stores.EncodedOrigin
}

var _ lazy.OriginOf[kafka.Record] = (*shuffledOrigin)(nil)

func (o *shuffledOrigin) record() kafka.Record {
	r := o.encoded.Decode()
	r.Group = o.group
	return r
}

func (o *shuffledOrigin) Get(lazy.Token) kafka.Record { return o.record() }
func (o *shuffledOrigin) Box(lazy.Token) any          { return o.record() }
func (o *shuffledOrigin) String() string              { return o.record().String() }
func (o *shuffledOrigin) WrittenAt() time.Time        { return o.record().Timestamp }
