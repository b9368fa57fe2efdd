package redisdedup_test

import (
	"context"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/redisdedup"
)

// sendMail stands for a provider that takes an idempotency key.
func sendMail(_ context.Context, idempotencyKey string, body []byte) error {
	log.Printf("mail %s: %s", idempotencyKey, body)
	return nil
}

func ExampleGuard_Handler() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	guard, err := redisdedup.New(ctx, client, redisdedup.Config{Name: "mailer"})
	if err != nil {
		log.Fatal(err)
	}
	c, err := consumer.New(consumer.Config{Brokers: []string{"127.0.0.1:9092"}, GroupID: "mailer", Topics: []string{"orders"}})
	if err != nil {
		log.Fatal(err)
	}
	err = c.Run(ctx, guard.Handler(func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		lease.Queue().Incr(ctx, guard.Key("sent")) // runs with the marker, if the mail is sent
		return sendMail(ctx, lease.IdempotencyKey(), m.Value)
	}))
	log.Print(err, c.Close(), client.Close())
}
