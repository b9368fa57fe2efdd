package redistest

import (
	"context"
	"crypto/rand"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/service"
	"github.com/onceward/onceward/integration/internal/wait"
)

const (
	slots = 16384
	// With fewer masters, the rest could not vote for a failover.
	masters = 3
)

// Cluster is three masters with equal shares of the slots. They count a node as
// failed once it has been silent for 2 s.
type Cluster struct {
	Masters []*Server

	password string
	// bus is the first master's port for other nodes.
	bus string
}

// NewCluster returns once every master serves its slots.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{password: rand.Text()}
	for i := range masters {
		c.Masters = append(c.Masters, c.addNode(t, func(s *Server) {
			must.Succeed(t, s.Client.Do(context.Background(), "cluster", "set-config-epoch", i+1).Err())
			must.Succeed(t, s.Client.Do(context.Background(), "cluster", "addslotsrange", firstSlot(i), firstSlot(i+1)-1).Err())
		}))
	}
	for _, s := range c.Masters {
		await(t, s, "cluster_state:ok", "cluster", "info")
	}
	return c
}

func firstSlot(master int) int { return master * slots / masters }

func (c *Cluster) addNode(t testing.TB, prepare func(*Server)) *Server {
	t.Helper()
	bus := strconv.Itoa(service.FreePort(t))
	s := start(t, "redis", c.password, "", []string{
		"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "2000",
		"--cluster-allow-replica-migration", "no",
	})
	prepare(s)
	if c.bus == "" {
		c.bus = bus
		return s
	}
	host, port := split(t, c.Masters[0].Addr())
	must.Succeed(t, s.Client.Do(context.Background(), "cluster", "meet", host, port, c.bus).Err())
	return s
}

// Client returns a client of the cluster, which is closed when the test ends.
func (c *Cluster) Client(t testing.TB) *redis.ClusterClient {
	t.Helper()
	options := &redis.ClusterOptions{Password: c.password}
	for _, s := range c.Masters {
		options.Addrs = append(options.Addrs, s.Addr())
	}
	return keep(t, redis.NewClusterClient(options))
}

// Home returns key's slot, and the index of the master that had it at first.
func (c *Cluster) Home(t testing.TB, key string) (slot, master int) {
	t.Helper()
	n, err := c.Masters[0].Client.ClusterKeySlot(context.Background(), key).Result()
	must.Succeed(t, err)
	for slot = int(n); firstSlot(master+1) <= slot; {
		master++
	}
	return slot, master
}

// AddReplica gives master its first replica, and returns once all masters know of it.
func (c *Cluster) AddReplica(t testing.TB, master *Server) *Server {
	t.Helper()
	id := master.NodeID(t)
	replica := c.addNode(t, func(*Server) {})
	wait.For(t, "the new node to meet its master", func(ctx context.Context) error {
		return replica.Client.ClusterReplicate(ctx, id).Err()
	})
	awaitReplica(t, master, replica)
	for _, s := range c.Masters {
		await(t, s, "slave "+id, "cluster", "nodes")
	}
	return replica
}

// NodeID returns the name by which a cluster knows s.
func (s *Server) NodeID(t testing.TB) string {
	t.Helper()
	id, err := s.Client.Do(context.Background(), "cluster", "myid").Text()
	must.Succeed(t, err)
	return id
}
