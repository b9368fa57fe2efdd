package redisdedup

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
)

// MaxNameBytes is the most bytes in Config.Name, and in Config.HashTag. A later
// version may raise it.
const MaxNameBytes = 64

const (
	shortestLease, longestLease = 100 * time.Millisecond, 24 * time.Hour
	longestRetention            = 100 * 365 * 24 * time.Hour
)

// Config sets up a Guard. Only Name is required.
type Config struct {
	// Name keeps this store's ids apart from those of other stores. Changing it
	// forgets every id.
	Name string

	// HashTag, given without braces, places the store in a slot of a Cluster.
	// Set it so that several stores can queue commands on the same keys. The
	// default is Name, escaped as for a URL's query. Changing it forgets every
	// id, on any kind of server.
	HashTag string

	// Fingerprint picks the content that copies of one message must agree on.
	// Set it if a resend may differ, as in a time stamp. It must depend on the
	// Request alone; a message on which it panics fails permanently. The default
	// is dedup.Request.Fingerprint.
	Fingerprint func(dedup.Request) dedup.Fingerprint

	// LeaseTime is how long a lock outlives a worker that has died or paused. It
	// does not limit the handler, whose lock is extended. A call gives Redis half
	// of it to grant the lock, and all of it to take the marker. It is from
	// 100 ms to 24 h, and 10 s by default.
	LeaseTime time.Duration

	// Retention is how long after a message a resend is still recognised. Ids
	// are deleted after twice that. From then on, a message that could be a copy
	// of a deleted one fails with dedup.ErrExpired, so choose more than the
	// consumer's longest lag. It is at most 100 years. The default, 0, keeps ids
	// for ever.
	Retention time.Duration

	// NoSync goes on without waiting for the server's disk and its replicas. A
	// crash or a failover can then lose the last markers and their commands.
	NoSync bool

	// AssumeDurable accepts a server that has no append-only file, or does not
	// report its settings. By setting it you vouch that the server evicts no key
	// and keeps what it acknowledges, as some managed services do by other means.
	AssumeDurable bool

	// ExistingKeys makes New write nothing, and fail with ErrStoreLost if Redis does
	// not hold the store. Once a store is in use, set it so that a mistyped name or an
	// emptied server cannot pass for a store with no ids.
	ExistingKeys bool

	// Logger is told of conflicts, of what the server cannot promise, and of
	// failures in the background. The default is slog.Default().
	Logger *slog.Logger

	// TracerProvider gets a span for each call of Do. Those of a handler come
	// from consumer.Config.TracerProvider. The default is no spans.
	TracerProvider trace.TracerProvider
	// MeterProvider is told of the counts in Stats. The default is no metrics.
	MeterProvider metric.MeterProvider
}

// complete returns c with its defaults filled in, or every problem with it.
func (c Config) complete(client redis.UniversalClient) (Config, error) {
	problems := []error{
		checkClient(client),
		limits.CheckBytes("Config.Name", len(c.Name), MaxNameBytes),
		limits.CheckBytes("Config.HashTag", len(c.HashTag), MaxNameBytes),
	}
	if c.Name == "" {
		problems = append(problems, errors.New("Config.Name is empty"))
	}
	if strings.ContainsAny(c.HashTag, "{}") {
		problems = append(problems, fmt.Errorf("Config.HashTag is %q; want it without braces", c.HashTag))
	}
	c.LeaseTime = cmp.Or(c.LeaseTime, 10*time.Second)
	if c.LeaseTime < shortestLease || c.LeaseTime > longestLease {
		problems = append(problems, fmt.Errorf("Config.LeaseTime is %v; want %v to %v", c.LeaseTime, shortestLease, longestLease))
	}
	if c.Retention != 0 && (c.Retention < time.Millisecond || c.Retention > longestRetention) {
		problems = append(problems, fmt.Errorf("Config.Retention is %v; want 0, or 1ms to 100 years", c.Retention))
	}
	if c.Fingerprint == nil {
		c.Fingerprint = dedup.Request.Fingerprint
	}
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("store", c.Name)

	if err := errors.Join(problems...); err != nil {
		return Config{}, fmt.Errorf("redisdedup: %w", err)
	}
	return c, nil
}

// checkClient refuses a Ring among others, which moves keys to another server,
// without their markers, whenever one is down.
func checkClient(client redis.UniversalClient) error {
	switch client {
	case nil, (*redis.Client)(nil), (*redis.ClusterClient)(nil):
		return errors.New("client is nil")
	}
	switch client.(type) {
	case *redis.Client, *redis.ClusterClient:
		return nil
	}
	return fmt.Errorf("client is a %T; want a *redis.Client or a *redis.ClusterClient", client)
}
