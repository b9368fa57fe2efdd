package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup/redisdedup"
)

// quiet keeps go-redis from printing what its errors say anyway.
type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

func openRedis(ctx context.Context, l Location, options Options) (*Store, error) {
	// The parser's own error quotes the password.
	server, err := redis.ParseURL(l.DSN)
	if err != nil {
		return nil, errors.New("the Redis URL cannot be read: write it as redis://USER:PASSWORD@HOST:6379/0, with the password percent-encoded")
	}
	redis.SetLogger(quiet{})
	client, info, err := dialRedis(ctx, server)
	if err != nil {
		return nil, fmt.Errorf("server %s: %w", server.Addr, err)
	}
	guard, err := redisdedup.New(ctx, client, redisdedup.Config{
		Name: cmp.Or(l.Name, anyName), HashTag: l.HashTag, ExistingKeys: true,
		NoSync: !options.Strict, AssumeDurable: l.AssumeDurable || !options.Strict, Logger: options.Logger,
	})
	// Redis reports its good replicas only if min-replicas-to-write is set.
	unguarded := strings.Contains(info, "\nslave0:") && !strings.Contains(info, "\nmin_slaves_good_slaves:")
	// The keys are looked for last, so the server has passed its checks.
	if absent := errors.Is(err, redisdedup.ErrStoreLost); absent && l.Name == "" {
		return &Store{Unguarded: unguarded, close: client.Close}, nil
	} else if absent {
		err = fmt.Errorf("there is no store named %q in database %d of Redis at %s: give the name, hash tag and URL that the service uses",
			l.Name, server.DB, server.Addr)
	}
	if err != nil {
		_ = client.Close()
		return nil, err
	}
	return &Store{Ledger: guard, Unguarded: unguarded, close: client.Close}, nil
}

// dialRedis returns a client of the whole Cluster, if server is a node of one, and what server says of itself.
func dialRedis(ctx context.Context, server *redis.Options) (redis.UniversalClient, string, error) {
	client := redis.NewClient(server)
	info, err := client.Info(ctx).Result()
	if err == nil && !strings.Contains(info, "cluster_enabled:1") {
		return client, info, nil
	}
	if _ = client.Close(); err != nil {
		return nil, "", err
	}
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{server.Addr}, Username: server.Username, Password: server.Password, TLSConfig: server.TLSConfig,
	}), info, nil
}
