package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/kafka/deadletter"
)

const mostReasons = 10

// report prints all that the invoices and dead-letter topics hold.
func (s *shop) report(ctx context.Context) error {
	invoices, err := s.reader.Records(ctx, s.invoices)
	if err != nil {
		return err
	}
	var pence, retried int64
	for _, r := range invoices {
		invoice, err := kafka.DecodeJSON[Invoice](r)
		if err != nil {
			return fmt.Errorf("%v is no invoice of this example: %w; choose other topics with -prefix", r, err)
		}
		pence += invoice.Pence
		if invoice.Attempts > 1 {
			retried++
		}
	}

	dead, err := s.reader.Records(ctx, s.orders+".DLQ")
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, r := range dead {
		letter := deadletter.Parse(r)
		counts[fmt.Sprintf("in %q on attempt %d: %.120q", letter.Step, letter.Attempts, letter.Message)]++
	}
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })

	s.printf("\nRead back from %s and %s.DLQ:\n", s.invoices, s.orders)
	s.printf("%7d billed, for %d pence\n", len(invoices), pence)
	s.printf("%7d of them after retries\n", retried)
	s.printf("%7d dead-lettered\n", len(dead))
	for i, reason := range reasons {
		if i == mostReasons {
			s.printf("        and more, for %d other reasons\n", len(reasons)-i)
			break
		}
		s.printf("%11d %s\n", counts[reason], reason)
	}
	return nil
}

// progress prints a line for each fifth of the expected records.
func (s *shop) progress(expected int) flow.Observer {
	var mu sync.Mutex
	done := 0
	count := func(outcome flow.Outcome) {
		if !outcome.Settled {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if done++; done <= expected && done*5/expected > (done-1)*5/expected {
			s.printf("  %d of %d done\n", done, expected)
		}
	}
	return flow.Hooks{Record: func(ctx context.Context, _ flow.Scope) (context.Context, func(flow.Outcome)) { return ctx, count }}
}
