package redisdedup

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/telemetry"
)

// Guard remembers which messages are done, under one Config.Name. It is safe for
// concurrent use, also by several processes. It needs no closing: its goroutines
// end with the requests to Redis that they serve.
type Guard struct {
	config Config
	keys   keyspace
	link   *link
	locks  *redsync.Redsync
	// patient has the steps that wait for the disk or for replicas, and hasty the others.
	patient, hasty *batcher

	pruning pruneSchedule

	counts [telemetry.Outcomes]atomic.Int64
	// telemetry is nil without a provider.
	telemetry *telemetry.Store
}

// New checks that the server keeps what it is given, and opens or creates the
// store. client is a *redis.Client, with or without Sentinel, or a
// *redis.ClusterClient, and stays the caller's to close.
//
// An error that wraps ErrUnsafeServer names the settings to change.
func New(ctx context.Context, client redis.UniversalClient, config Config) (*Guard, error) {
	config, err := config.complete(client)
	if err != nil {
		return nil, err
	}
	g := &Guard{config: config, keys: newKeyspace(config.Name, config.HashTag)}
	providers := telemetry.Providers{Tracer: config.TracerProvider, Meter: config.MeterProvider}
	if g.telemetry, err = telemetry.NewStore(providers, config.Logger, config.Name); err == nil {
		g.link, err = openLink(ctx, client, config, g.keys)
	}
	if err != nil {
		return nil, fmt.Errorf("redisdedup: open store %q: %w", config.Name, err)
	}
	g.pruning.stale.Store(config.Retention == 0 && g.link.hadRetention)
	// A wait takes a connection, and must leave some for markers, extensions and the caller.
	g.patient = &batcher{send: g.sendSteps, most: min(max(poolSize(client)/2, 1), maxFlights)}
	g.hasty = &batcher{send: g.sendSteps, most: maxFlights}
	g.locks = redsync.New(&pool{plain: goredis.NewPool(client)})
	return g, nil
}

// poolSize is the most connections that client has to one server.
func poolSize(client redis.UniversalClient) (size int) {
	switch client := client.(type) {
	case *redis.Client:
		size = client.Options().PoolSize
	case *redis.ClusterClient:
		size = client.Options().PoolSize
	}
	return size
}

// Key returns name behind the store's hash tag, as in "{mailer}:sent". On
// Cluster, queued commands can only use keys with that tag.
func (g *Guard) Key(name string) string { return "{" + g.keys.tag + "}:" + name }

// Stats returns the counts since g was opened. Parked counts messages left with
// ErrPartlyApplied. A marker whose fate g could not learn is missing from the
// counts; its message is a duplicate when it returns.
func (g *Guard) Stats() dedup.Stats {
	return dedup.Stats{
		Applied:    g.counts[telemetry.Applied].Load(),
		Duplicates: g.counts[telemetry.Duplicate].Load(),
		Conflicts:  g.counts[telemetry.Conflict].Load(),
		Parked:     g.counts[telemetry.Parked].Load(),
	}
}

func (g *Guard) count(outcome telemetry.Outcome, messages int) {
	g.counts[outcome].Add(int64(messages))
	g.telemetry.Count(outcome, int64(messages))
}
