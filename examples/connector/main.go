// Connector shows a source and a sink of your own. The source acknowledges each
// message of a queue once everything derived from it is done.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"

	"github.com/eddy/eddy/flow"
)

// A queue stands for a broker that takes acknowledgements in any order.
type queue struct {
	messages []string
	acks     chan int64
}

func (q queue) Open(_ context.Context, out *flow.Emitter[string]) (flow.Reader, error) {
	return flow.Reader{Read: func(context.Context) error {
		partition := out.Partition(flow.Ledger{
			Name: "inbox",
			Settle: func(position int64, outcome flow.Outcome) {
				if outcome.Settled {
					q.acks <- position // must not wait
				}
			},
		})
		for i, body := range q.messages {
			if !out.Send(partition, flow.Message[string]{Value: body, Origin: body, Position: int64(i)}) {
				break
			}
		}
		return nil
	}}, nil
}

type printer struct{ to io.Writer }

func (p printer) Open(context.Context, flow.Env) (flow.Writer[int], error) {
	w := bufio.NewWriter(p.to) // state for one run
	return flow.Writer[int]{Write: func(_ context.Context, n int) error {
		fmt.Fprintln(w, "stored", n)
		return w.Flush() // nil confirms the element, so nothing may be left in a buffer
	}}, nil
}

func main() {
	inbox := queue{messages: []string{"1", "two", "3"}, acks: make(chan int64, 3)}
	err := flow.From[string](inbox).
		TryMap(strconv.Atoi).
		To(printer{os.Stdout}).
		OnErrorResume(flow.Skip()).
		Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("acknowledged", len(inbox.acks), "messages")
}
