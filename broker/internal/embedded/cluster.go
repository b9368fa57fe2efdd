// Package embedded runs the nodes of a cluster in one process, on real or simulated machines.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/node"
	"github.com/onceward/onceward/internal/cluster"
)

// ErrClosed is returned by a cluster after Close.
var ErrClosed = errors.New("the broker is closed")

// Site is the directory and port that belong to a node.
type Site struct {
	ID       int32
	Dir      disk.Dir
	Listener net.Listener
}

// Cluster is safe for concurrent use.
type Cluster struct {
	Config Config
	Sites  []Site
	addrs  map[int32]netip.AddrPort
	lock   *flock.Flock

	mu     sync.Mutex
	runs   map[int32]*run
	closed bool
	id     string

	close func() error
}

// run is a node that was started and not stopped, though it may have failed.
type run struct {
	*node.Node
	muted *atomic.Bool
	stop  context.CancelFunc
	done  chan struct{}
	err   error
}

// mutable silences a node that is being stopped.
type mutable struct {
	slog.Handler
	muted *atomic.Bool
}

func (m mutable) Enabled(ctx context.Context, level slog.Level) bool {
	return !m.muted.Load() && m.Handler.Enabled(ctx, level)
}

// Open takes the directory and the ports, and starts no node.
func Open(config Config) (*Cluster, error) {
	addrs, err := config.fill()
	if err != nil {
		return nil, err
	}
	root, err := disk.MakeDir(config.Dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Config: config, addrs: map[int32]netip.AddrPort{}, runs: map[int32]*run{}, lock: flock.New(filepath.Join(string(root), "lock"))}
	c.close = sync.OnceValue(c.shutDown)
	if locked, err := c.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", config.Dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%s is in use by another broker", config.Dir)
	}
	for i, addr := range addrs {
		if err := c.addSite(int32(i+1), root, addr); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

func (c *Cluster) addSite(id int32, root disk.Dir, addr netip.AddrPort) error {
	dir, err := disk.MakeDir(filepath.Join(string(root), fmt.Sprint("node-", id)))
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return err
	}
	c.Sites = append(c.Sites, Site{id, dir, listener})
	c.addrs[id] = netip.AddrPortFrom(addr.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
	return nil
}

// Addrs returns the nodes' addresses, in the order of their ids.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Sites))
	for i, site := range c.Sites {
		addrs[i] = c.addrs[site.ID].String()
	}
	return addrs
}

// Start starts a node that is not running, and does not wait for it to register.
func (c *Cluster) Start(id int32, machine node.Machine) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	muted := new(atomic.Bool)
	logger := slog.New(mutable{c.Config.Logger.With("node", id).Handler(), muted})
	n, err := node.Open(node.Config{
		Machine: machine, ID: id, Addrs: c.addrs, Logger: logger,
		NoSync: c.Config.NoSync, SegmentBytes: c.Config.SegmentBytes, SessionTimeout: c.Config.SessionTimeout, ReplicaLagTime: c.Config.ReplicaLagTime,
	})
	if err != nil {
		return fmt.Errorf("node %d in %s: %w", id, c.Config.Dir, err)
	}
	if c.id = cmp.Or(c.id, n.ClusterID()); n.ClusterID() != "" && n.ClusterID() != c.id {
		return errors.Join(fmt.Errorf("the folders in %s come from different clusters: node-%d does not match those before it", c.Config.Dir, id), n.Discard())
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &run{Node: n, muted: muted, stop: stop, done: make(chan struct{})}
	c.runs[id] = r
	go func() {
		defer close(r.done)
		if err := n.Run(ctx); err != nil {
			r.err = fmt.Errorf("node %d in %s: %w", id, c.Config.Dir, err)
			logger.Error("node has stopped", "error", err)
		}
	}()
	return nil
}

// Running reports whether a node was started and not stopped.
func (c *Cluster) Running(id int32) bool { return c.run(id) != nil }

func (c *Cluster) run(id int32) *run {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.runs[id]
}

// Stop ends the given nodes together, and waits for them. If cut is not nil, it
// is called first for each, to take its machine away.
func (c *Cluster) Stop(ids []int32, cut func(id int32)) error {
	var stopping []*run
	c.mu.Lock()
	for _, id := range ids {
		if r := c.runs[id]; r != nil {
			delete(c.runs, id)
			if r.muted.Store(true); cut != nil {
				cut(id)
			}
			r.stop()
			stopping = append(stopping, r)
		}
	}
	c.mu.Unlock()
	var failures []error
	for _, r := range stopping {
		<-r.done
		failures = append(failures, r.err)
	}
	return errors.Join(failures...)
}

// IDs lists all nodes.
func (c *Cluster) IDs() []int32 {
	ids := make([]int32, len(c.Sites))
	for i, site := range c.Sites {
		ids[i] = site.ID
	}
	return ids
}

// CreateTopic asks the nodes as any client would.
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int) error {
	c.mu.Lock()
	closed := c.closed
	c.mu.Unlock()
	if closed {
		return ErrClosed
	}
	client, err := cluster.New(c.Addrs(), nil)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.CreateTopic(ctx, name, partitions)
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
		_ = site.Listener.Close()
	}
	return errors.Join(err, c.lock.Unlock())
}
