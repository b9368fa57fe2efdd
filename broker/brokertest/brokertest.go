// Package brokertest runs the real broker on a simulated disk and network, so
// that a test can kill nodes, cut them off, lose acknowledgements and cut the
// power. Nodes are numbered from 1, in the order of Addrs.
package brokertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/internal/embedded"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/broker/internal/simnet"
)

// Cluster is a broker with faults. It is safe for concurrent use.
type Cluster struct {
	nodes   *embedded.Cluster
	network *simnet.Network
	tap     tap

	// faults lets one change of the machines happen at a time.
	faults   sync.Mutex
	machines map[int32]*machine
	failure  error // of the simulation itself
}

// New starts three nodes in a temporary directory, and closes them when the
// test ends. They run with NoSync, unless adjust includes Durable.
func New(t testing.TB, adjust ...func(*broker.Config)) *Cluster {
	t.Helper()
	config := broker.Config{Dir: t.TempDir(), NoSync: true, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	for _, change := range adjust {
		change(&config)
	}
	c, err := start(t.Context(), config, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Durable makes New's cluster sync as a real one does, so that it loses nothing
// in PowerLoss. The syncs reach only the simulated disk, and cost no time.
func Durable(c *broker.Config) { c.NoSync = false }

// Start is broker.Start with faults, for use outside a test. Its syncs reach the
// real disk. SessionTimeout defaults to 900 ms, and ReplicaLagTime to 2 s.
// Unless PreferredLeaderDelay is set, leaders stay where a fault has put them.
func Start(ctx context.Context, config broker.Config) (*Cluster, error) {
	return start(ctx, config, true)
}

func start(ctx context.Context, config broker.Config, realSync bool) (*Cluster, error) {
	config.SessionTimeout = cmp.Or(config.SessionTimeout, 900*time.Millisecond)
	config.PreferredLeaderDelay = cmp.Or(config.PreferredLeaderDelay, -1)
	config.ReplicaLagTime = cmp.Or(config.ReplicaLagTime, 2*time.Second)
	if config.NodeID != 0 {
		return nil, errors.New("start the broker: brokertest runs all nodes itself, so broker.Config.NodeID must be 0")
	}
	nodes, err := embedded.Open(embedded.ConfigOf(embedded.Settings[broker.Security](config)))
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	c := &Cluster{nodes: nodes, network: simnet.New(), machines: map[int32]*machine{}}
	for _, site := range nodes.Sites {
		c.machines[site.ID] = &machine{host: c.network.Add(site.Listener), disk: simdisk.New(site.Dir, realSync, rand.Uint64())}
	}
	if err = c.Restart(); err == nil {
		err = nodes.AwaitService(ctx)
	}
	if err != nil {
		_ = c.Close() // which would only repeat err
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	return c, nil
}

// Addrs returns the nodes' addresses, which stay the same when they restart.
func (c *Cluster) Addrs() []string { return c.nodes.Addrs() }

// CreateTopic is that of broker.Cluster.
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int) error {
	return c.nodes.CreateTopic(ctx, name, partitions)
}

// Dialer is that of broker.Cluster. Faults treat its connections as any client's.
func (c *Cluster) Dialer() *kafka.Dialer { return c.nodes.Dialer() }

// Failed is closed once a node has stopped by itself, as one does that starts on a
// failing disk. Kill, Stop and PowerLoss do not close it. To start such a node again, Kill it first.
func (c *Cluster) Failed() <-chan struct{} { return c.nodes.Failed() }

// Close mends the disks and stops the running nodes cleanly. It may be repeated.
func (c *Cluster) Close() error {
	c.mendDisks()
	c.faults.Lock()
	defer c.faults.Unlock()
	err := c.nodes.Close()
	c.network.Close()
	return errors.Join(err, c.failure)
}
