// Gostreams uses a source, a flow and a sink of go-streams in an eddy pipeline.
// Its NATS, Redis, Pulsar, S3 and WebSocket connectors plug in the same way.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/reugn/go-streams"
	"github.com/reugn/go-streams/extension"
	gsflow "github.com/reugn/go-streams/flow"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/gostreams"
)

func openSource(context.Context) (streams.Source, error) {
	values := make(chan any, 3)
	values <- "ebb"
	values <- 42 // would panic in the flow; the bridge makes it a failure
	values <- "flow"
	close(values)
	return extension.NewChanSource(values), nil
}

func openFlow() streams.Flow { return gsflow.NewMap(strings.ToUpper, 1) }

func openSink(context.Context) (streams.Sink, error) { return extension.NewStdoutSink(), nil }

func deadLetter(_ context.Context, f flow.Failure) error {
	_, err := fmt.Printf("dead letter %v: %v\n", f.Input, f.Err)
	return err
}

func main() {
	err := gostreams.From[string](openSource).
		Via(gostreams.Flow[string, string](openFlow)).
		To(gostreams.Sink[string](openSink)).
		OnErrorResume(flow.SinkFunc(deadLetter)).
		Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
}
