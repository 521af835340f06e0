// Package rig holds what the tests of the observers share.
package rig

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eddy/eddy/flow"
)

// Token is a valid control token.
const Token = "0123456789abcdef"

// Quiet silences a run.
var Quiet = flow.Logger(slog.New(slog.DiscardHandler))

// A Runner is a stream or a stage.
type Runner interface {
	Run(context.Context, ...flow.RunOption) error
}

// Start runs s until stop is called or the test ends, and expects a clean stop.
func Start(tb testing.TB, s Runner, opts ...flow.RunOption) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- s.Run(ctx, append([]flow.RunOption{Quiet}, opts...)...) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil && !errors.Is(err, context.Canceled) {
			tb.Errorf("Run: %v", err)
		}
	})
	tb.Cleanup(stop)
	return stop
}

// Await returns the first value of get that ok accepts.
func Await[T any](tb testing.TB, what string, get func() T, ok func(T) bool) T {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		v := get()
		if ok(v) {
			return v
		}
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s; last saw %+v", what, v)
		}
	}
}

// Call makes a request, with token unless that is empty.
func Call(tb testing.TB, method, url, token, form string) (code int, body string) {
	tb.Helper()
	request, err := http.NewRequestWithContext(tb.Context(), method, url, strings.NewReader(form))
	if err != nil {
		tb.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		tb.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		tb.Fatal(err)
	}
	return response.StatusCode, string(data)
}

// Equal reports got unless it is want.
func Equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// Says reports text unless it holds each of parts.
func Says(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("want %q in %q", part, text)
		}
	}
}
