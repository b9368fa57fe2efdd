package redisdedup_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
)

func ExampleGuard_Do() {
	ctx := context.Background()
	server, err := redis.ParseURL("redis://127.0.0.1:6379")
	if err != nil {
		log.Fatal(err)
	}
	client := redis.NewClient(server)
	guard, err := redisdedup.New(ctx, client, redisdedup.Config{Name: "loyalty"})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		result, err := guard.Do(ctx, dedup.Request{ID: "order-1", Payload: []byte("tea")},
			func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
				lease.Queue().IncrBy(ctx, guard.Key("points"), 10)
				return []byte("thank you"), nil
			})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s, duplicate: %t, points: %s\n", result.Value, result.Duplicate, client.Get(ctx, guard.Key("points")).Val())
	}
	_ = client.Close()

	// With an empty Redis at that address, it prints:
	// thank you, duplicate: false, points: 10
	// thank you, duplicate: true, points: 10
}
