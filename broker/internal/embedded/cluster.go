// Package embedded runs the nodes of a cluster in one process, on real or simulated machines.
// It is what packages broker and brokertest and the simulation share: Open checks the
// Config and takes folders and ports, and Start then runs each node on the machine it is given.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/gofrs/flock"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/node"
	"github.com/onceward/onceward/internal/cluster"
)

// ErrClosed is returned by a cluster after Close.
var ErrClosed = errors.New("the broker is closed")

// Site is the directory and port that belong to a node. A simulated one has only its ID.
type Site struct {
	ID       int32
	Dir      disk.Dir
	Listener net.Listener

	addr string // as clients know it
	lock *flock.Flock
}

// Cluster is the nodes that run in this process. It is safe for concurrent use.
type Cluster struct {
	Config Config
	Sites  []Site
	// SnapshotEntries, if set before a node starts, makes it take snapshots that often.
	SnapshotEntries int

	gate *gate.Gate
	// routes has the address at which this process reaches each node, its own or not.
	routes map[int32]string
	dial   node.Dial

	mu     sync.Mutex
	runs   map[int32]*run
	closed bool

	failed chan struct{}
	fail   func()
	close  func() error
}

func newCluster(config Config, g *gate.Gate) *Cluster {
	c := &Cluster{Config: config, gate: g, routes: map[int32]string{}, runs: map[int32]*run{}, failed: make(chan struct{})}
	c.fail, c.close = sync.OnceFunc(func() { close(c.failed) }), sync.OnceValue(c.shutDown)
	for i, addr := range config.Peers {
		c.routes[int32(i+1)] = addr
	}
	for _, id := range config.ids() {
		c.Sites = append(c.Sites, Site{ID: id})
	}
	return c
}

// Open takes the directory and the ports, and starts no node.
func Open(config Config) (*Cluster, error) {
	found := config.fill()
	found.check(config.Dir != "", "Dir is empty: name the folder for the broker's data")
	binds := config.resolveListen(&found)
	g := config.openGate(&found, binds)
	if err := found.err(); err != nil {
		return nil, err
	}
	root, err := disk.MakeDir(config.Dir)
	if err != nil {
		return nil, err
	}
	c := newCluster(config, g)
	err = c.checkFolders(root)
	for i := 0; err == nil && i < len(c.Sites); i++ {
		err = c.claim(root, &c.Sites[i])
	}
	for i := 0; err == nil && i < len(c.Sites); i++ {
		err = c.bind(i, binds[i])
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Simulate is Open without a directory, lock or socket. The nodes have the
// addresses in config.Listen, and dial reaches them as a client would.
func Simulate(config Config, dial node.Dial) (*Cluster, error) {
	found := config.fill()
	found.checkReachable("Listen", config.Listen)
	g := config.openGate(&found, nil)
	if err := found.err(); err != nil {
		return nil, err
	}
	config.Dir = cmp.Or(config.Dir, "the simulation")
	c := newCluster(config, g)
	c.dial = dial
	for i, addr := range config.Listen {
		c.place(i, addr, addr)
	}
	return c, nil
}

// Addrs returns the addresses that clients know the nodes by, in the order of their ids.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Sites))
	for i, site := range c.Sites {
		addrs[i] = site.addr
	}
	return addrs
}

// Failed is closed once a node has stopped by itself, for good.
func (c *Cluster) Failed() <-chan struct{} { return c.failed }

// IDs lists the nodes of this process.
func (c *Cluster) IDs() []int32 { return c.Config.ids() }

// CreateTopic asks the nodes as any client would.
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int) error {
	c.mu.Lock()
	closed := c.closed
	c.mu.Unlock()
	if closed {
		return ErrClosed
	}
	client, err := cluster.New(slices.Collect(maps.Values(c.routes)), c.Dialer())
	if err != nil {
		return err
	}
	defer client.Close()
	return client.CreateTopic(ctx, name, partitions)
}

// Dialer reaches any node as its peer. Those in this process it reaches where they listen, whatever they advertise.
func (c *Cluster) Dialer() *kafka.Dialer {
	dial := c.gate.Door(gate.Host, nil).ToPeer(gate.Host, c.dial)
	return &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if i := slices.IndexFunc(c.Sites, func(site Site) bool { return site.addr == addr }); i >= 0 {
			addr = c.routes[c.Sites[i].ID]
		}
		return dial(ctx, network, addr)
	}}
}

// Close stops the nodes and releases the directory. It may be repeated.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	c.mu.Lock()
	c.closed = true
	for _, r := range c.runs {
		r.muted.Store(true) // or the last to stop would report the first as dead
	}
	c.mu.Unlock()
	err := c.Stop(c.IDs(), nil)
	for _, site := range c.Sites {
		if site.Listener != nil {
			_ = site.Listener.Close()
		}
		if site.lock != nil {
			err = errors.Join(err, site.lock.Unlock())
		}
	}
	return err
}
