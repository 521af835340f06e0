package main

import (
	"context"
	"encoding/json"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sinks/kafkasink"
)

// load writes the lines that the orders topic does not hold yet, so that a second
// run bills nothing twice. It returns how many it wrote, and how many it left out.
func (s *shop) load(ctx context.Context, lines flow.Stream[string]) (written, known int, err error) {
	sink := kafkasink.New(s.cluster, s.orders, kafkasink.CreateTopics())
	// With nothing to write, a run just checks the cluster and creates the topic.
	if err := flow.Of[kafka.Record]().To(sink).Run(ctx, s.log); err != nil {
		return 0, 0, err
	}
	records, err := s.reader.Records(ctx, s.orders)
	if err != nil {
		return 0, 0, err
	}
	held := map[string]int{}
	for _, r := range records {
		held[string(r.Value)]++
	}

	err = lines.
		Filter(func(line string) bool {
			if held[line] == 0 {
				return true
			}
			held[line]--
			known++
			return false
		}).
		Map(keyedByInvoice).
		To(sink).
		Tap(func(kafka.Record) { written++ }).
		Run(ctx, s.log)
	return written, known, err
}

// keyedByInvoice keeps a malformed line as it is, for the pipeline to dead-letter.
func keyedByInvoice(line string) kafka.Record {
	r := kafka.Record{Value: []byte(line)}
	var o Order
	if _ = json.Unmarshal(r.Value, &o); o.Invoice != "" {
		r.Key = []byte(o.Invoice)
	}
	return r
}
