package redisstore_test

import (
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/operators/idempotent/redisstore"
)

func TestMistakesShowAtStart(t *testing.T) {
	errorOf := func(_ *redisstore.Store, err error) error { return err }
	for want, err := range map[string]error{
		`name "a:b" must be`: errorOf(redisstore.New(t.Context(), nil, "a:b", time.Hour)),
		"kept for 0s":        errorOf(redisstore.New(t.Context(), nil, "mail", 0)),
		"Lease(1ms)":         errorOf(redisstore.New(t.Context(), nil, "mail", time.Hour, redisstore.Lease(time.Millisecond))),
		"client is nil":      errorOf(redisstore.New(t.Context(), nil, "mail", time.Hour)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
