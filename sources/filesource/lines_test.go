package filesource

import (
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzLinesAgreeWithSplit(f *testing.F) {
	f.Add("a\r\n\n \nbcd\r\nefgh", 3)
	f.Add("\xff\x00\r\r\n", 1)
	f.Add(strings.Repeat("x", 4095)+"\r\ny\n", 4095) // the CR ends a buffer
	f.Add(strings.Repeat("x", 9000)+"\ny", 10)
	f.Fuzz(func(t *testing.T, text string, limit int) {
		limit = max(1, limit)
		var want, got []Line
		for i, line := range strings.Split(text, "\n") {
			line = strings.TrimSuffix(line, "\r")
			if len(line) > limit {
				want = append(want, Line{Number: int64(i + 1), Text: line[:min(limit, truncatedSize)], Truncated: true})
			} else if strings.TrimSpace(line) != "" {
				want = append(want, Line{Number: int64(i + 1), Text: line})
			}
		}
		// The mark keeps the text's own first bytes from being taken for one.
		for line, err := range lines(iotest.HalfReader(strings.NewReader("\ufeff"+text)), limit) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, line)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
