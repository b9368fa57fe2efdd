// Package redistest gives tests the Redis server named by ONCEWARD_REDIS or else
// one in a container, or servers of their own: single, under Sentinel or as a
// Cluster. A missing server fails the test.
package redistest

import (
	"context"
	"crypto/rand"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/integration/internal/service"
)

// URL is that of the shared server, for a program that the test starts.
func URL(t testing.TB) string {
	t.Helper()
	return service.Shared(t, "redis")
}

// Options returns the settings that reach the shared server. The caller may change them.
func Options(t testing.TB) *redis.Options {
	t.Helper()
	return parse(t, URL(t))
}

func parse(t testing.TB, url string) *redis.Options {
	t.Helper()
	options, err := redis.ParseURL(url)
	if err != nil {
		t.Fatalf("the server's URL: %v", err)
	}
	return options
}

// Client returns a client of the shared server, which is closed when the test ends.
func Client(t testing.TB) *redis.Client {
	t.Helper()
	return Open(t, Options(t))
}

// Open returns a client whose server answers. It is closed when the test ends.
func Open(t testing.TB, options *redis.Options) *redis.Client {
	t.Helper()
	return keep(t, redis.NewClient(options))
}

func keep[Client redis.UniversalClient](t testing.TB, client Client) Client {
	t.Helper()
	t.Cleanup(func() { _ = client.Close() }) // It fails on links that the test has cut.
	if err := client.Ping(context.Background()).Err(); err != nil {
		t.Fatalf("Redis: %v; %s", err, service.Remedy)
	}
	return client
}

// Name returns an unused store name. When the test ends, every key on the
// shared server that has the name in it is deleted, so put it in your own keys too.
func Name(t testing.TB) string {
	t.Helper()
	name, client := "test-"+rand.Text(), Client(t)
	t.Cleanup(func() {
		if err := deleteKeys(context.Background(), client, "*"+name+"*"); err != nil {
			t.Errorf("delete the keys of %s: %v", name, err)
		}
	})
	return name
}

func deleteKeys(ctx context.Context, client *redis.Client, pattern string) error {
	for cursor := uint64(0); ; {
		keys, next, err := client.Scan(ctx, cursor, pattern, 10_000).Result()
		if err == nil && len(keys) > 0 {
			err = client.Unlink(ctx, keys...).Err()
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}
