package gostreams_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/reugn/go-streams/extension"
	gsflow "github.com/reugn/go-streams/flow"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/flow/gostreams"
)

func ExampleAsSource() {
	ctx := context.Background()

	source, wait := gostreams.AsSource(ctx, flow.Of("ebb", "flow"))
	source.Via(gsflow.NewMap(strings.ToUpper, 1)).To(extension.NewStdoutSink())
	err := wait()

	fmt.Println(err)
	// Output:
	// EBB
	// FLOW
	// <nil>
}
