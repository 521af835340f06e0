package flow

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Each step logs this many entries of a kind at once, and then one a second.
const logBurst = 100

// A stepLog logs a step's retries and failures without letting a storm of them
// flood the log. It never logs an element.
type stepLog struct {
	logger                   *slog.Logger
	retries, failures, skips logLine
}

type logLine struct {
	level      slog.Level
	message    string
	limiter    *rate.Limiter
	suppressed atomic.Int64
}

func newStepLog(logger *slog.Logger, step string) *stepLog {
	return &stepLog{
		logger:   logger.With("step", step),
		retries:  logLine{level: slog.LevelWarn, message: "attempt failed, will retry", limiter: rate.NewLimiter(1, logBurst)},
		failures: logLine{level: slog.LevelError, message: "gave up on record", limiter: rate.NewLimiter(1, logBurst)},
		skips:    logLine{level: slog.LevelWarn, message: "skipped failed record", limiter: rate.NewLimiter(1, logBurst)},
	}
}

func (l *stepLog) retrying(f Failure, delay time.Duration) {
	l.write(&l.retries, f, slog.Duration("delay", delay))
}

func (l *stepLog) gaveUp(f Failure) {
	var stack slog.Attr
	if panicked, ok := errors.AsType[*PanicError](f.Err); ok {
		stack = slog.String("stack", string(panicked.Stack))
	}
	l.write(&l.failures, f, stack)
}

func (l *stepLog) skipped(f Failure) { l.write(&l.skips, f, slog.String("failed_step", f.Step)) }

func (l *stepLog) write(line *logLine, f Failure, detail slog.Attr) {
	if !l.logger.Enabled(context.Background(), line.level) {
		return
	}
	if !line.limiter.Allow() {
		line.suppressed.Add(1)
		return
	}
	attrs := []slog.Attr{slog.String("record", f.Record), slog.Int("attempt", f.Attempts), slog.Any("error", f.Err), detail}
	if n := line.suppressed.Swap(0); n > 0 {
		attrs = append(attrs, slog.Int64("suppressed", n))
	}
	l.logger.LogAttrs(context.Background(), line.level, line.message, attrs...)
}

// flush accounts for the entries that were left out since the last one written.
func (l *stepLog) flush() {
	for _, line := range []*logLine{&l.retries, &l.failures, &l.skips} {
		if n := line.suppressed.Swap(0); n > 0 {
			l.logger.Log(context.Background(), line.level, "left out similar entries", "entry", line.message, "suppressed", n)
		}
	}
}
