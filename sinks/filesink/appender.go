package filesink

import (
	"context"
	"fmt"
)

// A write takes the entries that are waiting, up to about this many bytes.
const (
	maxWaiting = 1024
	writeSize  = 1 << 20
)

type entry struct {
	line    []byte
	confirm func(error)
}

// An appender writes lines in the order given. Its goroutine owns the output.
type appender struct {
	waiting chan entry
	closing chan struct{}
	closed  chan error
}

func startAppender(out output, stop func(error)) *appender {
	a := &appender{make(chan entry, maxWaiting), make(chan struct{}), make(chan error, 1)}
	go func() {
		a.serve(out, stop)
		if out.close != nil {
			a.closed <- out.close()
		}
		close(a.closed)
	}()
	return a
}

func (a *appender) add(ctx context.Context, e entry) error {
	select {
	case a.waiting <- e:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *appender) serve(out output, stop func(error)) {
	// After a failed write or sync the file's contents are unknown, and a later
	// sync could succeed without them. So the first error is final.
	var err error
	for {
		select {
		case <-a.closing:
			return
		case first := <-a.waiting:
			lines, confirms := a.gather(first)
			if err == nil {
				if err = store(out, lines); err != nil {
					stop(err)
				}
			}
			for _, confirm := range confirms {
				confirm(err)
			}
		}
	}
}

func (a *appender) gather(first entry) (lines []byte, confirms []func(error)) {
	lines, confirms = first.line, append(confirms, first.confirm)
	for len(lines) < writeSize && len(a.waiting) > 0 {
		next := <-a.waiting
		lines, confirms = append(lines, next.line...), append(confirms, next.confirm)
	}
	return lines, confirms
}

func store(out output, lines []byte) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the writer panicked: %v", value)
		}
	}()
	if _, err = out.Write(lines); err != nil || out.sync == nil {
		return err
	}
	return out.sync()
}

func (a *appender) close(ctx context.Context) error {
	close(a.closing)
	select {
	case err := <-a.closed:
		return err
	case <-ctx.Done():
		return fmt.Errorf("a write is still blocked: %w", ctx.Err())
	}
}
