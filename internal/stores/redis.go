package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup/redisdedup"
)

// quiet keeps go-redis from printing what its errors say anyway.
type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

func openRedis(ctx context.Context, l Location, options Options) (*Store, error) {
	redis.SetLogger(quiet{})
	client, where, err := dialRedis(ctx, l.DSN)
	if err != nil {
		return nil, err
	}
	guard, err := redisdedup.New(ctx, client, redisdedup.Config{
		Name: cmp.Or(l.Name, anyName), HashTag: l.HashTag, ExistingKeys: true,
		NoSync: !options.Strict, AssumeDurable: l.AssumeDurable || !options.Strict, Logger: options.Logger,
	})
	// The keys are looked for last, so the server has passed its checks.
	if absent := errors.Is(err, redisdedup.ErrStoreLost); absent && l.Name == "" {
		return &Store{Client: client, close: client.Close}, nil
	} else if absent {
		err = fmt.Errorf("there is no store named %q in Redis at %s: give the name, hash tag and URL that the service uses", l.Name, where)
	}
	if err != nil {
		_ = client.Close()
		return nil, err
	}
	return &Store{common: guard, Redis: guard, Client: client, close: client.Close}, nil
}

// errRedisURL stands for the parsers' own errors, which quote the password.
var errRedisURL = errors.New("the Redis URL cannot be read: write it as redis://USER:PASSWORD@HOST:6379/0, with the password percent-encoded")

// redisClient takes go-redis's three forms of URL, and connects to nothing. where is safe to show.
func redisClient(text string) (_ redis.UniversalClient, where string, _ error) {
	u, err := url.Parse(text)
	// With a #, ? or / in the password, a part of that would be taken for the address, and shown.
	if err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || u.Host == "" && u.Scheme != "unix" {
		return nil, "", errRedisURL
	}
	switch query := u.Query(); {
	case query.Has("master_name"):
		if sentinels, err := redis.ParseFailoverURL(text); err == nil && sentinels.MasterName != "" {
			// The store is read from its master, whatever the service's own reads may use.
			sentinels.ReplicaOnly, sentinels.RouteByLatency, sentinels.RouteRandomly = false, false, false
			return redis.NewFailoverClient(sentinels), u.Host + u.Path, nil
		}
	case query.Has("addr"):
		if nodes, err := redis.ParseClusterURL(text); err == nil {
			return redis.NewClusterClient(nodes), u.Host, nil
		}
	default:
		if server, err := redis.ParseURL(text); err == nil {
			return redis.NewClient(server), u.Host + u.Path, nil
		}
	}
	return nil, "", errRedisURL
}

// dialRedis returns a client of the whole Cluster, if the URL is that of a node.
func dialRedis(ctx context.Context, text string) (_ redis.UniversalClient, where string, _ error) {
	client, where, err := redisClient(text)
	if err != nil {
		return nil, "", err
	}
	info, err := client.Info(ctx).Result()
	if strings.Contains(info, "redis_mode:sentinel") {
		err = errors.New("it is a sentinel: add ?master_name=NAME to the URL, and &password=PASSWORD if the master has one")
	}
	if err != nil {
		_ = client.Close()
		return nil, "", fmt.Errorf("server %s: %w", where, err)
	}
	if node, single := client.(*redis.Client); single && strings.Contains(info, "cluster_enabled:1") {
		o := node.Options()
		client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{o.Addr}, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig})
		_ = node.Close()
	}
	return client, where, nil
}
