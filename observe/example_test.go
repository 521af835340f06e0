package observe_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/observe"
	"github.com/eddy/eddy/observe/metrics"
	"github.com/eddy/eddy/observe/tracing"
)

func Example() {
	ctx, mux, pipeline := context.Background(), http.NewServeMux(), flow.Of("order")

	monitor, collector := observe.NewMonitor("billing"), metrics.New("billing")
	controls, err := monitor.Controls(os.Getenv("EDDY_CONTROL_TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	prometheus.MustRegister(collector)
	mux.Handle("/", monitor)
	mux.Handle("/control/", controls)
	mux.Handle("/metrics", promhttp.Handler())

	err = pipeline.Run(ctx, flow.Observe(monitor, collector, tracing.New(), observe.LogRecords(slog.LevelDebug)))
	log.Print(err)
}

func ExampleMonitor_Status() {
	monitor := observe.NewMonitor("billing", observe.StallAfter(time.Minute))
	err := flow.Of(1).Do(func(context.Context, int) error {
		for _, r := range monitor.Status().Records {
			fmt.Println(r.Record, "is", r.State, "in", r.Step)
		}
		return nil
	}).Named("charge").Run(context.Background(), flow.Observe(monitor))
	fmt.Println(monitor.Status().State, err)
	// Output:
	// source-1@0 is running in charge
	// stopped <nil>
}
