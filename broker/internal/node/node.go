// Package node puts one broker node together. It shares no memory with its peers.
//
// Open reads the checkpoint and the logs, and Run starts the quorum, the replicas,
// the coordinators and the server. Beside them a node keeps itself registered,
// gives partitions back to their preferred replicas, and hands over before it stops.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/server"
	"github.com/onceward/onceward/broker/internal/txn"
	"github.com/onceward/onceward/internal/wire"
)

const controllerDir = "controller"

// Dial opens a connection, as net.Dialer.DialContext does.
type Dial = func(ctx context.Context, network, addr string) (net.Conn, error)

// Machine is what a node runs on.
type Machine struct {
	FS disk.FS
	// Listener is closed when the node stops.
	Listener net.Listener
	// Dial reaches peers. It may be nil, as may Tap.
	Dial Dial
	Tap  server.Tap
}

// Config describes a node and its cluster.
type Config struct {
	Machine
	ID int32
	// Routes has the address at which this node reaches each node, itself included.
	Routes map[int32]string
	// Addr is where clients reach this node.
	Addr           string
	NoSync         bool
	SegmentBytes   int64
	SessionTimeout time.Duration
	ReplicaLagTime time.Duration
	// PreferredLeaderDelay is negative to leave leaders where they are.
	PreferredLeaderDelay time.Duration
	GroupRules           group.Rules
	// SnapshotEntries may be 0.
	SnapshotEntries int
	Gate            *gate.Gate
	Logger          *slog.Logger
}

// Node is one run of a broker node.
type Node struct {
	Config
	incarnation string
	clusterID   string
	runs        []string
	// saved is the checkpoint on disk, and lossy what Open found.
	saved checkpoint
	lossy []controller.PartitionID

	raftLog  *log.Log
	quorum   *quorum.Quorum
	replicas *replica.Set
	peers    *peer.Pool
	server   *server.Server

	elections chan election
	leaving   atomic.Bool
}

// Open reads the node's disk. Run must follow.
func Open(c Config) (_ *Node, err error) {
	n := &Node{Config: c, incarnation: rand.Text(), elections: make(chan election)}
	if n.saved, err = readCheckpoint(&n.Config); err != nil {
		return nil, err
	}
	n.clusterID, n.runs = n.saved.ClusterID, append(slices.Clone(n.saved.Runs[max(0, len(n.saved.Runs)-maxRuns):]), n.incarnation)
	n.peers = &peer.Pool{Dial: n.dial, Connect: n.connect}
	nodes := slices.Sorted(maps.Keys(c.Routes))
	n.replicas, err = replica.Open(replica.Config{
		Self: c.ID, Nodes: nodes, FS: c.FS, SegmentBytes: c.SegmentBytes, NoSync: c.NoSync,
		LagTime: c.ReplicaLagTime, StartGrace: c.SessionTimeout, Tick: quorum.Tick(c.SessionTimeout), Peers: n.peers, Logger: c.Logger,
	}, n.saved.Floors)
	if err != nil {
		return nil, err
	}
	n.lossy = n.replicas.Lossy()
	if n.raftLog, err = log.Open(c.FS, controllerDir, 0); err != nil {
		return nil, errors.Join(err, n.replicas.Close())
	}
	floor := n.saved.Floors[controllerDir]
	if len(n.replicas.Floors()) > 0 { // which only metadata can have brought about
		floor = max(floor, 1)
	}
	n.quorum, err = quorum.New(quorum.Config{
		Self: c.ID, Voters: nodes, Log: n.raftLog, Floor: floor, Dial: n.dial, SessionTimeout: c.SessionTimeout, Logger: c.Logger, OnView: n.onView,
		ClusterID: n.clusterID, SnapshotEntries: c.SnapshotEntries,
	})
	if err != nil {
		return nil, errors.Join(err, n.replicas.Close(), n.raftLog.Close())
	}
	s := &server.Server{
		Self: n.ID, Incarnation: n.incarnation, Logger: n.Logger, Tap: n.Tap, Door: c.Gate.Door(c.ID, n.quorum.Cluster), GiveBack: n.giveBackOnRequest,
		Quorum: n.quorum, Replicas: n.replicas, Peers: n.peers, Groups: group.New(n.replicasOf(controller.OffsetsTopic), n.Logger),
	}
	s.Groups.Rules = c.GroupRules
	s.Transactions = txn.New(n.replicasOf(controller.TransactionsTopic), s.Mark, n.Logger)
	n.server = s
	return n, nil
}

func (n *Node) dial(ctx context.Context, node int32) (*wire.Conn, error) {
	dialer := &kafka.Dialer{ClientID: fmt.Sprint("node-", n.ID), Timeout: n.SessionTimeout, DialFunc: n.server.Door.ToPeer(node, n.Dial)}
	return wire.Dial(ctx, dialer, n.Routes[node])
}

func (n *Node) connect(ctx context.Context, node int32) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, n.SessionTimeout)
	defer cancel()
	return n.server.Door.ToPeer(node, n.Dial)(ctx, "tcp", n.Routes[node])
}

func (n *Node) replicasOf(name string) func(index int32) *replica.Partition {
	return func(index int32) *replica.Partition {
		topic := n.View().Topics[name]
		if topic == nil {
			return nil
		}
		return n.replicas.Partition(controller.PartitionID{Topic: topic.ID, Index: index})
	}
}

// View is what the node knows of the cluster.
func (n *Node) View() *quorum.View { return n.quorum.View() }

// In reports whether an image has this run of the node. The roles in one that
// has not were meant for an earlier run.
func (n *Node) In(image *controller.Image) bool {
	return image.Brokers[n.ID].Incarnation == n.incarnation
}

func (n *Node) onView(v *quorum.View) {
	if n.In(v.Image) {
		n.replicas.Apply(v.Image, v.Adrift)
		n.server.Groups.Stir()
		n.server.Transactions.Stir()
	}
}

// Run serves until ctx ends, and then syncs and closes everything. It returns
// early only if the node cannot go on.
func (n *Node) Run(ctx context.Context) error {
	s := n.server
	tick := quorum.Tick(n.SessionTimeout)
	parts, running := errgroup.WithContext(ctx)
	parts.Go(func() error { return n.quorum.Run(running) })
	parts.Go(func() error { return n.stayRegistered(running) })
	parts.Go(func() error { return s.Serve(running, n.Listener) })
	parts.Go(func() error {
		n.replicas.Run(running, func(ctx context.Context, u *controller.Update) error {
			return n.quorum.Propose(ctx, controller.Command{Update: u})
		})
		return nil
	})
	parts.Go(func() error {
		s.Groups.Run(running, tick, func() *controller.Image { return n.View().Image })
		return nil
	})
	parts.Go(func() error {
		s.Transactions.Run(running, tick)
		return nil
	})
	parts.Go(func() error {
		n.restoreLeaders(running)
		return nil
	})
	err := parts.Wait()
	if ctx.Err() != nil {
		err = nil
	}
	_ = n.Listener.Close()
	s.Groups.Close()
	n.peers.Close()

	lost := n.replicas.Close()
	whole := lost == nil && (n.In(n.View().Image) || n.saved.Whole && !n.quorum.Rewound())
	return errors.Join(err, lost, n.saveCheckpoint(whole), n.raftLog.Close())
}
