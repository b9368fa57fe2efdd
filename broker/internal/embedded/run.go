package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/broker/internal/node"
)

// run is a node that was started and not stopped, though it may have failed.
type run struct {
	*node.Node
	muted *atomic.Bool
	ended context.Context
	stop  context.CancelFunc
	done  chan struct{}
	err   error
}

// silencer drops the log of a node that is being stopped.
type silencer struct {
	slog.Handler
	muted *atomic.Bool
}

func (m silencer) Enabled(ctx context.Context, level slog.Level) bool {
	return !m.muted.Load() && m.Handler.Enabled(ctx, level)
}

// Start starts a node that is not running, and does not wait for it to register.
func (c *Cluster) Start(id int32, machine node.Machine) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	muted := new(atomic.Bool)
	logger := slog.New(silencer{c.Config.Logger.With("node", id).Handler(), muted})
	n, err := node.Open(node.Config{
		Machine: machine, ID: id, Routes: c.routes, Addr: c.Sites[slices.Index(c.IDs(), id)].addr, Logger: logger,
		NoSync: c.Config.NoSync, SegmentBytes: c.Config.SegmentBytes, SessionTimeout: c.Config.SessionTimeout, ReplicaLagTime: c.Config.ReplicaLagTime,
		PreferredLeaderDelay: c.Config.PreferredLeaderDelay, SnapshotEntries: c.SnapshotEntries, Gate: c.gate,
		GroupRules: group.Rules{MinSessionTimeout: c.Config.GroupMinSessionTimeout, InitialDelay: c.Config.GroupInitialDelay},
	})
	if err != nil {
		return fmt.Errorf("node %d in %s: %w", id, c.Config.Dir, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &run{Node: n, muted: muted, ended: ctx, stop: stop, done: make(chan struct{})}
	c.runs[id] = r
	go func() {
		defer close(r.done)
		defer stop()
		if err := n.Run(ctx); err != nil {
			r.err = fmt.Errorf("node %d in %s: %w", id, c.Config.Dir, err)
			if !muted.Load() { // or it was told to stop, and Stop returns the error
				logger.Error("node has stopped", "error", err)
				c.fail()
			}
		}
	}()
	return nil
}

// Running reports whether a node was started and not stopped.
func (c *Cluster) Running(id int32) bool { return c.run(id) != nil }

// Node returns the present run of a node, for a test to look into, or nil while it is stopped.
func (c *Cluster) Node(id int32) *node.Node {
	if r := c.run(id); r != nil {
		return r.Node
	}
	return nil
}

func (c *Cluster) run(id int32) *run {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.runs[id]
}

// HandOver is node.Node.HandOver for those of the given nodes that run. Stop or Close must follow.
func (c *Cluster) HandOver(ids ...int32) {
	var leaving sync.WaitGroup
	for _, id := range ids {
		if r := c.run(id); r != nil {
			leaving.Go(func() { r.HandOver(r.ended, len(ids) < c.Config.Nodes) })
		}
	}
	leaving.Wait()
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
