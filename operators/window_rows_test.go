package operators

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/testkit"
)

func TestWindowsWriteAndCloseTheGoldenRows(t *testing.T) {
	var golden map[string]map[string]json.RawMessage
	file, err := os.ReadFile("testdata/window-rows-v1.json")
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(file, &golden))

	const key, size = "a@b", 1500 * time.Millisecond
	keyOf, sum, at := func(int) string { return key }, func(a, b int) int { return a + b }, time.Unix(-1, 0)
	window := func(startMillis, endMillis int64) Window[string, int] {
		return Window[string, int]{Key: key, Start: time.UnixMilli(startMillis).UTC(), End: time.UnixMilli(endMillis).UTC(), Count: 2, Value: 7}
	}
	for name, tc := range map[string]struct {
		windows Windows[int, string, int]
		want    []Window[string, int]
	}{
		"tumbling": {Tumbling(keyOf, size, sum), []Window[string, int]{window(-1500, 0)}},
		"sliding":  {Sliding(keyOf, 2*time.Second, time.Second, sum), []Window[string, int]{window(-2000, 0), window(-1000, 1000)}},
		"session":  {Session(keyOf, size, sum, sum), []Window[string, int]{window(-1000, 500)}},
	} {
		t.Run(name, func(t *testing.T) {
			program, rows := tc.windows.EventTime(func(int) time.Time { return at }).program(), map[string]keyed.Row{}
			for _, v := range []int{3, 4} {
				call := keyed.Call{
					Key: key, Time: at.UnixNano(), Closed: keyed.Never, Settled: keyed.Never, Now: keyed.Never,
					Load: func(row string) (keyed.Row, error) { return rows[row], nil },
				}
				_, err := program.Element(t.Context(), &call, v)
				testkit.Must(t, err)
				for _, change := range call.Changes {
					rows[change.Key] = change.Row
				}
			}
			names := slices.Sorted(maps.Keys(golden[name]))
			testkit.Equal(t, "the rows", slices.Sorted(maps.Keys(rows)), names)

			var closed []Window[string, int]
			for _, row := range names {
				testkit.Equal(t, row, string(rows[row].Value), string(golden[name][row]))
				call := keyed.Call{Key: row, Now: rows[row].WakeAt}
				results, err := program.Timer(t.Context(), &call, keyed.Row{Value: golden[name][row], WakeAt: call.Now})
				testkit.Must(t, err)
				testkit.Equal(t, "the changes at the close", call.Changes, []keyed.Change{{Key: row}})
				closed = append(closed, results...)
			}
			testkit.Equal(t, "the windows", closed, tc.want)
		})
	}
}
