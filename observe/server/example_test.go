package server_test

import (
	"context"
	"log"
	"os"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/observe/server"
)

func Example() {
	ctx, pipeline := context.Background(), flow.Of("order")

	ops, err := server.Listen("billing", ":9464", server.Controls(os.Getenv("EDDY_CONTROL_TOKEN")), server.Tracing())
	if err != nil {
		log.Fatal(err)
	}
	defer ops.Close()
	err = pipeline.Run(ctx, ops.Observe())
	log.Print(err)
}
