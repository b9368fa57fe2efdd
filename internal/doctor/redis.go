package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// replication is what a Redis master says of its replicas.
type replication struct {
	// good counts those that keep up. It is 0 unless needed is more.
	attached, good int
	// needed is min-replicas-to-write, if that is in force.
	needed int
}

// judgeRedisReplicas asks every master of a Cluster, since the store's slot can be moved to any.
func (r *report) judgeRedisReplicas(ctx context.Context, client redis.UniversalClient) {
	var mu sync.Mutex
	masters := map[string]replication{}
	ask := func(ctx context.Context, master *redis.Client, name string) error {
		found, err := readReplication(ctx, master)
		mu.Lock()
		defer mu.Unlock()
		masters[name] = found
		return err
	}
	var err error
	switch client := client.(type) {
	case *redis.Client:
		err = ask(ctx, client, "the master")
	case *redis.ClusterClient:
		err = client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
			return ask(ctx, master, "master "+master.Options().Addr)
		})
	}
	if err != nil {
		r.add(Failure, "replicas", err.Error(), "see that the servers are up")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(masters)) {
		switch m := masters[name]; {
		case m.good < m.needed:
			r.add(Failure, "in-sync", fmt.Sprintf("%s takes no writes: min-replicas-to-write is %d, and replicas that keep up: %d", name, m.needed, m.good),
				"start the replicas that are down, or let them catch up")
		case m.needed < m.attached:
			r.add(Warning, "replicas", fmt.Sprintf("%s takes writes with %d of its %d replicas, and a failover to another loses them", name, m.needed, m.attached),
				fmt.Sprintf("set min-replicas-to-write to %d", m.attached))
		}
	}
}

func readReplication(ctx context.Context, master *redis.Client) (found replication, err error) {
	info, err := master.Info(ctx, "replication").Result()
	for line := range strings.Lines(info) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
		case "connected_slaves":
			found.attached, _ = strconv.Atoi(value)
		case "min_slaves_good_slaves": // reported only while the setting is in force
			found.good, _ = strconv.Atoi(value)
			// A managed server may forbid CONFIG, and the setting is 1 at least.
			const setting = "min-replicas-to-write"
			needed, _ := strconv.Atoi(master.ConfigGet(ctx, setting).Val()[setting])
			found.needed = max(needed, 1)
		}
	}
	return found, err
}
