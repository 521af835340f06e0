package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
	"github.com/eddy/eddy/kafka/kafkatest"
)

// serve runs a command that serves the console until the test ends, and returns what it printed.
func serve(t *testing.T, args ...string) (printed string) {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan struct{})
	out := writerFunc(func(text string) {
		if printed += text; strings.Contains(text, "Ctrl-C") {
			close(ready)
		}
	})
	go func() {
		defer close(ended)
		if status := run(ctx, append(args, "--listen", "127.0.0.1:0"), nil, out, t.Output()); status != 0 {
			t.Errorf("exit status %d", status)
		}
	}()
	t.Cleanup(func() { stop(); <-ended })
	select {
	case <-ready:
	case <-ended:
		t.FailNow()
	}
	return printed
}

func after(prefix, text string) string {
	return regexp.MustCompile(prefix + `(\S+)`).FindStringSubmatch(text)[1]
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestTheConsoleCommandServesItsTopics(t *testing.T) {
	s := newShell(t)
	s.fail(kafka.Record{}, "boom")
	url := after("console is at ", serve(t, "console", s.dlq, "--read-only", "-b", s.Cluster().Brokers))
	wantText(t, get(t, url+"/topics/"+s.dlq+"/letters"), "boom", "read-only")
}

func TestTheDemoBillsWhatIsReplayedFromItsOutage(t *testing.T) {
	t.Parallel()
	printed := serve(t, "demo")
	wantText(t, get(t, after("console is at ", printed)+"/topics/orders.DLQ/letters?text=customer"), "has no customer")
	wantText(t, runEddy(t, 0, "", "status", after("eddy status ", printed)), "Pipeline shop")

	b := kafkatest.Attach(t, kafka.Cluster{Brokers: after("EDDY_BROKERS=", printed)})
	for _, r := range b.Records("orders.DLQ") {
		order, _ := kafka.DecodeJSON[struct{ ID int }](r)
		// The demo's gateway is slow to take every fourth order.
		if l := deadletter.Parse(r); strings.Contains(l.Message, "timed out") && order.ID%4 > 0 {
			runEddy(t, 0, "", "dlq", "replay", "orders.DLQ", l.Position().String(), "-y", "-b", b.Cluster().Brokers)
			for n := 1; ; n++ {
				for _, invoice := range b.WaitRecords("invoices", n) {
					if strings.Contains(string(invoice.Value), fmt.Sprintf(`"order":%d,`, order.ID)) {
						return
					}
				}
				if n == 30 {
					t.Fatalf("order %d was not billed", order.ID)
				}
			}
		}
	}
	t.Fatal("no dead letter is from the outage")
}
