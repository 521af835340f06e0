// Observed bills a steady flow of orders on an embedded broker, and serves its health,
// status, metrics and controls. Some orders fail, and one retries for ever: find it with
// "eddy status", and free its partition with "eddy eject". It runs until interrupted.
//
//	go run ./examples/observed [-listen localhost:9464] [-records] [-spans]
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/observe"
	"github.com/eddy/eddy/observe/backlog"
	"github.com/eddy/eddy/observe/server"
	"github.com/eddy/eddy/operators"
	"github.com/eddy/eddy/retry"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/kafkasource"
)

func billing(cluster kafka.Cluster) flow.Stream[Order] {
	return kafkasource.New(cluster, "billing", []string{"orders"}).
		TryMap(kafka.DecodeJSON[Order]).Named("decode").
		Do(reserve, flow.Workers(8)).Named("reserve").
		RetryWithBackoff(retry.Exponential(time.Second).Cap(10*time.Second).Forever()).
		Do(charge, flow.Workers(16), flow.Through(operators.NewBreaker("bank"))).Named("charge").
		RetryWithBackoff(retry.Exponential(100 * time.Millisecond)).
		To(kafkasink.JSON[Order](cluster, "invoices")).Named("invoice").
		OnErrorResume(kafkasink.DeadLetter(cluster)).Named("dead-letter")
}

func main() {
	addr := flag.String("listen", "localhost:9464", "where to serve the pages")
	records := flag.Bool("records", false, "log each arriving record")
	spans := flag.Bool("spans", false, "print one trace in a hundred")
	flag.Parse()
	if *records {
		slog.SetLogLoggerLevel(slog.LevelDebug)
	}
	if *spans {
		exporter, err := stdouttrace.New()
		if err != nil {
			log.Fatal(err)
		}
		otel.SetTracerProvider(sdk.NewTracerProvider(sdk.WithSyncer(exporter), sdk.WithSampler(sdk.TraceIDRatioBased(0.01))))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *addr, os.Stdout)
	stop()
	if !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, addr string, out io.Writer) error {
	token := os.Getenv("EDDY_CONTROL_TOKEN")
	if token == "" {
		token = rand.Text()
		fmt.Fprintf(out, "export EDDY_CONTROL_TOKEN=%s\n", token)
	}
	ops, err := server.Listen("billing", addr, server.Controls(token), server.Tracing())
	if err != nil {
		return err
	}
	defer ops.Close()
	fmt.Fprintf(out, "go run ./cmd/eddy status %s\n", ops.Addr())

	cluster, closeShop, err := openShop(ctx)
	if err != nil {
		return err
	}
	defer closeShop()

	pending, err := backlog.Watch(ctx, cluster, "orders.DLQ", 5*time.Second)
	if err != nil {
		return err
	}
	prometheus.MustRegister(pending)
	defer prometheus.Unregister(pending)

	return billing(cluster).Run(ctx, ops.Observe(), flow.Observe(observe.LogRecords(slog.LevelDebug)))
}
