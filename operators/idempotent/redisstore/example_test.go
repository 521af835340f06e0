package redisstore_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators/idempotent/redisstore"
)

// This example needs a Redis, so the tests only compile it.
func Example() {
	type Receipt struct{ ID string }
	send := func(_ context.Context, r Receipt) error { log.Println("sent", r.ID); return nil }
	ctx, receipts := context.Background(), flow.Of(Receipt{"a"}, Receipt{"a"})

	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	store, err := redisstore.New(ctx, client, "receipts", 7*24*time.Hour)
	if err != nil {
		log.Fatal(err)
	}
	sent := receipts.Do(store.Once(func(r Receipt) string { return r.ID }, send))

	log.Println(sent.Run(ctx))
}
