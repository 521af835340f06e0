package kafkasource_test

import (
	"testing"

	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka/kafkatest"
)

// It is not parallel, since a record that runs alone holds up every source of the process.
func TestAnOwnerThatInheritsASearchWithoutACrashSaysWhyItIsSlow(t *testing.T) {
	r := rigOn(t, kafkatest.New(t), 1)
	r.write(0, distinct(5)...)
	notes, _ := offsets.Notes{}.WithCrashes(offsets.Crashes{Count: 2, Suspects: 3}).Encode(offsets.DefaultLimit)
	r.SetCommit(r.group, r.topic, 0, kafkatest.Commit{Metadata: notes})
	m := r.join(accept)
	m.waitDone(5)
	m.waitLogged("run one at a time")
	m.waitLogged("suspects_to=2")
}
