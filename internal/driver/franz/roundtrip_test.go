package franz

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
)

func TestAFetchGrowsWithTheShortestRoundTrip(t *testing.T) {
	var trip roundTrip
	testkit.Equal(t, "before any answer", trip.usefulFetch(), nearFetch)
	for _, c := range []struct {
		took time.Duration
		want int64
	}{
		{50 * time.Millisecond, 50 * bytesPerMillisecond},
		{time.Second, 50 * bytesPerMillisecond},
		{time.Millisecond, nearFetch},
	} {
		trip.OnBrokerE2E(kgo.BrokerMetadata{}, kmsg.Metadata.Int16(), kgo.BrokerE2E{TimeToRead: c.took})
		testkit.Equal(t, "after "+c.took.String(), trip.usefulFetch(), c.want)
	}
}

func TestAFetchIsAsLargeAsTheBrokersDistanceOrThePropertyAsks(t *testing.T) {
	const usual = 16 << 20
	for name, c := range map[string]struct {
		delay      time.Duration
		properties map[string]string
		want       int32
	}{
		"near":    {want: nearFetch},
		"distant": {delay: 50 * time.Millisecond, want: usual},
		"chosen":  {properties: map[string]string{"fetch.max.bytes": "30000000"}, want: 30_000_000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "empty"))
			testkit.Must(t, err)
			defer broker.Close()
			asked := make(chan int32, 1)
			broker.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
				time.Sleep(c.delay)
				if fetch, ok := request.(*kmsg.FetchRequest); ok && len(asked) == 0 {
					asked <- fetch.MaxBytes
				}
				return nil, nil, false
			})
			consumer, err := Driver{}.NewConsumer(kafka.Cluster{Brokers: broker.ListenAddrs()[0], Properties: c.properties}, driver.ConsumerConfig{})
			testkit.Must(t, err)
			defer consumer.Close()
			consumer.Resume(map[driver.TopicPartition]driver.Position{{Topic: "empty"}: driver.LogStart})
			// A busy machine can make the first answers slow, and the first fetch leaves before any poll.
			for size, run, deadline := int32(0), 0, time.Now().Add(testkit.Patience); run < 5; {
				_, err := consumer.Poll(10*time.Millisecond, 1)
				if testkit.Must(t, err); time.Now().After(deadline) {
					t.Fatalf("it asks for %d bytes, want %d", size, c.want)
				}
				select {
				case size = <-asked:
					if run++; size != c.want {
						run = 0
					}
				default:
				}
			}
		})
	}
}
