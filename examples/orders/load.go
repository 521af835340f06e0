package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/sinks/kafkasink"
	"github.com/eddy/eddy/sources/filesource"
)

// readOrders returns a file's lines. Some may be malformed, but if all are, it is
// the file that is at fault, and none of it belongs in a topic.
func (s *shop) readOrders(ctx context.Context, path string) (texts []string, err error) {
	lines, err := filesource.New(path).Collect(ctx, s.log)
	if err != nil {
		return nil, err
	}
	isObject := func(line filesource.Line) bool {
		_, err := filesource.DecodeJSON[struct{}](line)
		return err == nil
	}
	if len(lines) > 0 && !slices.ContainsFunc(lines, isObject) {
		_, err := filesource.DecodeJSON[Order](lines[0])
		return nil, fmt.Errorf("no line of %q is a JSON object: %w", path, err)
	}
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	return texts, nil
}

// load writes the lines that the orders topic does not hold yet, so that a second
// run bills nothing twice. It returns how many it wrote, and how many it left out.
func (s *shop) load(ctx context.Context, lines []string) (written, known int, err error) {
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

	err = flow.Of(lines...).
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
