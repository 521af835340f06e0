package tracing_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/observe/tracing"
)

func ExampleNew() {
	spans := tracetest.NewSpanRecorder() // in place of an exporter
	tracer := tracing.New(tracing.Provider(trace.NewTracerProvider(trace.WithSpanProcessor(spans))))

	charge := func(context.Context, string) error { return nil }
	if err := flow.Of("order").Do(charge).Named("charge").Run(context.Background(), flow.Observe(tracer)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(spans.Ended()), "spans: the record's and its attempt's")
	// Output: 2 spans: the record's and its attempt's
}
