package wait

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/eddy/eddy/internal/testkit"
)

func TestSleepersThatBeginApartWakeTogether(t *testing.T) {
	defer func(was time.Time) { epoch = was }(epoch)
	synctest.Test(t, func(t *testing.T) {
		epoch = time.Now()
		time.Sleep(1300 * time.Millisecond)
		ticks := Tick(5 * time.Second)
		testkit.Equal(t, "until the half second", UntilBeat(500*time.Millisecond), 200*time.Millisecond)
		testkit.Equal(t, "until the second", UntilBeat(time.Second), 700*time.Millisecond)
		testkit.Equal(t, "first tick", (<-ticks).Sub(epoch), 7*time.Second)
		testkit.Equal(t, "second tick", (<-ticks).Sub(epoch), 12*time.Second)
	})
}
