package flow_test

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/eddy/eddy/flow"
)

// queue is a source that acknowledges each message once it is settled.
type queue struct{ messages []string }

func (q queue) Open(_ context.Context, out *flow.Emitter[string]) (flow.Reader, error) {
	acknowledge := func(position int64, outcome flow.Outcome) {
		if outcome.Settled {
			fmt.Println("acknowledged", position)
		}
	}
	return flow.Reader{Read: func(context.Context) error {
		partition := out.Partition(flow.Ledger{Name: "queue", Settle: acknowledge})
		for i, text := range q.messages {
			if !out.Send(partition, flow.Message[string]{Value: text, Origin: text, Position: int64(i)}) {
				break
			}
		}
		return nil
	}}, nil
}

func ExampleSource() {
	err := flow.From(queue{[]string{"tea", "milk"}}).
		Tap(func(text string) { fmt.Println("got", text) }).
		Run(context.Background())
	fmt.Println(err)
	// Output:
	// got tea
	// acknowledged 0
	// got milk
	// acknowledged 1
	// <nil>
}

// report is a sink with a heading and a last line.
type report struct{ to io.Writer }

func (r report) Open(context.Context, flow.Env) (flow.Writer[string], error) {
	_, err := fmt.Fprintln(r.to, "shopping:")
	return flow.Writer[string]{
		// Returning nil lets the record be committed, so nothing is buffered.
		Write: func(_ context.Context, item string) error {
			_, err := fmt.Fprintln(r.to, "-", item)
			return err
		},
		Close: func(context.Context) error {
			_, err := fmt.Fprintln(r.to, "that is all")
			return err
		},
	}, err
}

func ExampleSink() {
	err := flow.Of("tea", "milk").To(report{os.Stdout}).Run(context.Background())
	fmt.Println(err)
	// Output:
	// shopping:
	// - tea
	// - milk
	// that is all
	// <nil>
}
