package observe_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/observe"
)

type entry struct {
	Record, Key, Value string
	Headers            []string
}

func logOf[T any](t *testing.T, v T, observers ...flow.Observer) (e entry) {
	t.Helper()
	var out bytes.Buffer
	if err := flow.Of(v).Run(t.Context(), flow.Logger(slog.New(slog.NewJSONHandler(&out, nil))), flow.Observe(observers...)); err != nil {
		t.Fatal(err)
	}
	if out.Len() > 0 {
		if err := json.Unmarshal(out.Bytes(), &e); err != nil {
			t.Fatal(err)
		}
	}
	return e
}

func TestLogRecordsShowsAnyBytesSafely(t *testing.T) {
	info := observe.LogRecords(slog.LevelInfo)
	for value, want := range map[string]string{
		"":                              "",
		`{"name": "Zoë"}`:               `{"name": "Zoë"}`,
		"a\nlevel=ERROR \x1b[2J\u202e":  `"a\nlevel=ERROR \x1b[2J\u202e"`,
		"\x00\x01":                      "hex:0001",
		"a\xff":                         "hex:61ff",
		"a" + strings.Repeat("€", 1000): "a" + strings.Repeat("€", 341) + "... (3001 bytes)",
		strings.Repeat("€", 1000):       strings.Repeat("€", 341) + "... (3000 bytes)",
		strings.Repeat("\x80", 2000):    "hex:" + strings.Repeat("80", 1021) + "... (2000 bytes)",
	} {
		got := logOf(t, kafka.Record{Value: []byte(value), Headers: []kafka.Header{{Key: value, Value: []byte(value)}}}, info)
		testkit.Equal(t, "record, key, value, header",
			[4]string{got.Record, got.Key, got.Value, got.Headers[0]}, [4]string{"source-1@0", "<null>", want, want + "=" + want})
		testkit.Equal(t, "string", logOf(t, value, info).Value, want)
	}
	testkit.Equal(t, "last of many headers", logOf(t, kafka.Record{Headers: make([]kafka.Header, 1000)}, info).Headers[32], "... (1000 headers)")
}

func TestRecordsAreLoggedOnlyOnRequest(t *testing.T) {
	testkit.Equal(t, "below the level", logOf(t, "secret", observe.LogRecords(slog.LevelDebug)).Value, "")
	testkit.Equal(t, "with a monitor", logOf(t, "secret", observe.NewMonitor("billing")).Value, "")
}
