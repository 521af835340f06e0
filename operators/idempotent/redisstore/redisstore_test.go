//go:build stores

package redisstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eddy/eddy/operators/idempotent/internal/storetest"
	"github.com/eddy/eddy/operators/idempotent/redisstore"
)

func connect(t *testing.T) *redis.Client {
	t.Helper()
	socket := os.Getenv("EDDY_TEST_REDIS")
	if socket == "" {
		t.Fatal(`EDDY_TEST_REDIS is not set; run "make test-stores"`)
	}
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	t.Cleanup(func() { client.Close() })
	return client
}

// open returns a store with no marks, and the key of the id "a" in it.
func open(t *testing.T, client *redis.Client, opts ...redisstore.Option) (store *redisstore.Store, key string) {
	t.Helper()
	name := rand.Text()
	store, err := redisstore.New(t.Context(), client, name, time.Hour, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return store, "eddy:marks:v1:" + name + ":a"
}

func TestRedis(t *testing.T) {
	store, _ := open(t, connect(t))
	storetest.Run(t, func(f storetest.Step) storetest.Step { return store.Once(storetest.ID, f) })
}

func TestADeadProcesssClaimRunsOutAndTheMarkExpires(t *testing.T) {
	ctx, client, calls := t.Context(), connect(t), 0
	store, key := open(t, client)
	client.Set(ctx, key, "token", 200*time.Millisecond)
	err := store.Once(storetest.ID, func(context.Context, string) error { calls++; return nil })(ctx, "a")
	value, ttl := client.Get(ctx, key).Val(), client.TTL(ctx, key).Val()
	if err != nil || calls != 1 || value != "done" || ttl > time.Hour || ttl < 50*time.Minute {
		t.Errorf("got %v after %d calls; the key holds %q for %v", err, calls, value, ttl)
	}
}

func TestALongCallRenewsItsClaim(t *testing.T) {
	client := connect(t)
	store, key := open(t, client, redisstore.Lease(300*time.Millisecond))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := store.Once(storetest.ID, func(ctx context.Context, _ string) error {
		for first := client.PExpireTime(ctx, key).Val(); client.PExpireTime(ctx, key).Val() <= max(first, 0) && ctx.Err() == nil; {
			time.Sleep(10 * time.Millisecond)
		}
		return ctx.Err()
	})(ctx, "a")
	if err != nil {
		t.Error(err)
	}
}

func TestACallThatLosesItsClaimIsCancelledAndLeavesTheNewOne(t *testing.T) {
	client := connect(t)
	store, key := open(t, client, redisstore.Lease(300*time.Millisecond))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := store.Once(storetest.ID, func(ctx context.Context, _ string) error {
		client.Set(t.Context(), key, "another", time.Hour)
		<-ctx.Done()
		return ctx.Err()
	})(ctx, "a")
	if holder := client.Get(t.Context(), key).Val(); !errors.Is(err, context.Canceled) || holder != "another" {
		t.Errorf("got %v, and the key holds %q", err, holder)
	}
}

func TestWithoutRedisAFinishedCallSucceedsAndNoOtherBegins(t *testing.T) {
	client, calls := connect(t), 0
	store, _ := open(t, client, redisstore.Lease(200*time.Millisecond))
	step := store.Once(storetest.ID, func(context.Context, string) error { calls++; return client.Close() })
	if err := step(t.Context(), "a"); err != nil {
		t.Error(err)
	}
	if err := step(t.Context(), "b"); err == nil || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
	if _, err := redisstore.New(t.Context(), client, "mail", time.Hour); err == nil {
		t.Error("a store was made without Redis")
	}
}
