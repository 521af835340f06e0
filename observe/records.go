package observe

import (
	"context"
	"encoding/hex"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka"
)

const (
	maxLoggedBytes   = 1024
	maxLoggedHeaders = 32
)

// LogRecords returns an observer that logs each record as it leaves its source, with
// its key, value and headers, to the run's [flow.Logger]. Nothing else in eddy logs a
// payload. It does nothing while the logger is not enabled for level.
//
// Printable text is shown as it is, text with control characters in Go's quoted form,
// other bytes as "hex:00ff", and Kafka's null as <null>. Each field is cut at 1,024
// bytes, and a record at 32 headers.
func LogRecords(level slog.Level) flow.Observer { return recordLog{level} }

type recordLog struct{ level slog.Level }

func (l recordLog) Observe(p flow.Pipeline) flow.Hooks {
	logger := p.Logger()
	return flow.Hooks{Record: func(ctx context.Context, scope flow.Scope) (context.Context, func(flow.Outcome)) {
		if logger.Enabled(ctx, l.level) {
			attrs := append([]slog.Attr{slog.String("record", scope.String())}, describe(scope.Origin())...)
			logger.LogAttrs(ctx, l.level, "record arrived", attrs...)
		}
		return ctx, nil
	}}
}

func describe(origin any) []slog.Attr {
	switch r := origin.(type) {
	case []byte:
		return []slog.Attr{slog.String("value", show(r))}
	case kafka.Record:
		var headers []string
		for _, h := range r.Headers[:min(len(r.Headers), maxLoggedHeaders)] {
			headers = append(headers, show([]byte(h.Key))+"="+show(h.Value))
		}
		if more := len(r.Headers) - len(headers); more > 0 {
			headers = append(headers, fmt.Sprintf("... (%d headers)", len(r.Headers)))
		}
		return []slog.Attr{
			slog.String("key", show(r.Key)), slog.String("value", show(r.Value)), slog.Any("headers", headers),
			slog.Time("timestamp", r.Timestamp), slog.Int("delivery", r.Delivery),
		}
	}
	return []slog.Attr{slog.String("value", show(fmt.Appendf([]byte{}, "%+v", origin)))}
}

// show returns data as printable text of bounded length, whatever the log's handler
// would have escaped.
func show(data []byte) string {
	if data == nil {
		return "<null>"
	}
	text, rest := string(data[:min(len(data), maxLoggedBytes)]), ""
	if len(data) > maxLoggedBytes {
		rest = fmt.Sprintf("... (%d bytes)", len(data))
		// Cut between characters, or long text would pass for binary.
		for range utf8.UTFMax - 1 {
			if !utf8.RuneStart(data[len(text)]) {
				text = text[:len(text)-1]
			}
		}
	}
	switch {
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		text = "hex:" + hex.EncodeToString([]byte(text))
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		text = strconv.Quote(text)
	}
	return text + rest
}
