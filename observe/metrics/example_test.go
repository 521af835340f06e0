package metrics_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/observe/metrics"
)

func ExampleBuckets() {
	collector := metrics.New("billing", metrics.Buckets(time.Hour, time.Minute))
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)

	charge := func(context.Context, string) error { return nil }
	if err := flow.Of("a", "b").Do(charge).Run(context.Background(), flow.Observe(collector)); err != nil {
		log.Fatal(err)
	}

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		for _, bucket := range family.GetMetric()[0].GetHistogram().GetBucket() {
			fmt.Println(bucket.GetCumulativeCount(), "calls within", bucket.GetUpperBound(), "s")
		}
	}
	// Output:
	// 2 calls within 60 s
	// 2 calls within 3600 s
}
