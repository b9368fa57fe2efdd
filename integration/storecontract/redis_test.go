package storecontract_test

import (
	"context"
	"crypto/rand"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/redistest"
	"github.com/onceward/onceward/internal/storecontract"
)

func TestRedis(t *testing.T) {
	t.Parallel()
	client := redistest.Client(t)
	storecontract.Run(t, func(t *testing.T) storecontract.Backend { return redisBackend{client, redistest.Name(t)} })
}

func TestRedisSentinel(t *testing.T) {
	t.Parallel()
	runOnPrivate(t, redistest.NewSentinel(t).Client(t))
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	runOnPrivate(t, redistest.NewCluster(t).Client(t))
}

func runOnPrivate(t *testing.T, client redis.UniversalClient) {
	storecontract.Run(t, func(*testing.T) storecontract.Backend { return redisBackend{client, rand.Text()} })
}

// redisBackend is the keys of one hash tag.
type redisBackend struct {
	client redis.UniversalClient
	tag    string
}

func (b redisBackend) Open(ctx context.Context, c storecontract.Config) (storecontract.Store, error) {
	guard, err := redisdedup.New(ctx, b.client, redisdedup.Config{
		Name: c.Name, HashTag: b.tag, Fingerprint: c.Fingerprint, Retention: c.Retention, Logger: quiet,
	})
	return redisStore{guard}, err
}

func (b redisBackend) Effects(ctx context.Context) ([]string, error) {
	return b.client.LRange(ctx, "{"+b.tag+"}:effects", 0, -1).Result()
}

type redisStore struct{ *redisdedup.Guard }

func (s redisStore) pushing(ctx context.Context, lease *redisdedup.Lease) storecontract.Record {
	return func(effect string) error { return lease.Queue().RPush(ctx, s.Key("effects"), effect).Err() }
}

func (s redisStore) Do(ctx context.Context, r dedup.Request, fn func(storecontract.Record) ([]byte, error)) (dedup.Result, error) {
	return s.Guard.Do(ctx, r, func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) { return fn(s.pushing(ctx, lease)) })
}

func (s redisStore) Handler(fn func(storecontract.Record, *consumer.Message) error) consumer.Handler {
	return s.Guard.Handler(func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		return fn(s.pushing(ctx, lease), m)
	})
}
