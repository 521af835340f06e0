package flow_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/eddy/eddy/flow"
)

func count(n int) flow.Stream[int] {
	return flow.FromSeq(func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	})
}

func BenchmarkMapFilterMap(b *testing.B) {
	b.ReportAllocs()
	err := count(b.N).
		Map(func(n int) int { return n * 3 }).
		Filter(func(n int) bool { return n%2 == 0 }).
		Map(func(n int) int { return n + 1 }).
		Run(b.Context())
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkStage(b *testing.B) {
	nothing := func(context.Context, int) error { return nil }
	for _, workers := range []int{8, 64} {
		for _, order := range []string{"unordered", "keyed", "inorder"} {
			b.Run(fmt.Sprintf("%s/%d", order, workers), func(b *testing.B) {
				b.ReportAllocs()
				s, opts := count(b.N), []flow.Option{flow.Workers(workers)}
				switch order {
				case "keyed":
					s = s.KeyBy(func(n int) int { return n % 1000 })
				case "inorder":
					opts = append(opts, flow.InOrder())
				}
				if err := s.Do(nothing, opts...).Run(b.Context()); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}
