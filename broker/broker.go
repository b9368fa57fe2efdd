// Package broker is a replicated Kafka broker that runs inside your program.
//
// Its nodes each have their own port, directory and logs, and clients reach
// them over TCP as they would Apache Kafka. A record is acknowledged, and shown
// to consumers, once at least two replicas have synced it to disk.
package broker

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/embedded"
	"github.com/onceward/onceward/broker/internal/node"
)

// Config describes a cluster. Only Dir must be set.
type Config struct {
	// Dir holds all data, in a folder for each node, and is created if missing.
	// Nodes that run in different processes may share it, or each have their own.
	Dir string
	// Nodes is the number of nodes, from 1 to 9, and is fixed once Dir has been
	// used. The default is the length of Peers or Listen, or else 3.
	Nodes int
	// NodeID, counted from 1, is the only node to run in this process. By default all do.
	NodeID int
	// Peers goes with NodeID. It has the host and port at which this node reaches
	// each node, itself included, in the order of their ids.
	Peers []string
	// Listen has the address to bind for each node in this process, such as
	// "127.0.0.1:9092". The default is the node's entry in Peers, or else free
	// ports on 127.0.0.1, which differ from run to run.
	Listen []string
	// Advertise has the address that clients are given for each node in this process.
	// The default is the node's entry in Peers, or else the address that it has
	// bound, with the machine's name in place of 0.0.0.0.
	Advertise []string
	// NoSync acknowledges records before they are on disk, as Kafka does. They
	// then outlive a crash of the program, but not a power cut.
	NoSync bool
	// SegmentBytes is the size at which a log starts a new file. The default is 64 MiB.
	SegmentBytes int64
	// SessionTimeout is how long a node may be silent before its partitions get
	// other leaders. The default is 3 seconds.
	SessionTimeout time.Duration
	// ReplicaLagTime is how long a follower may stay behind before writes stop
	// waiting for it. The default is 10 seconds.
	ReplicaLagTime time.Duration
	// PreferredLeaderDelay is how long the replica that is meant to lead a partition
	// must be back in sync before it leads again. The default is 5 seconds, and a
	// negative one means never. For a node that keeps failing it doubles, up to 5 minutes.
	PreferredLeaderDelay time.Duration
	// GroupMinSessionTimeout is the least session time-out that a member of a group
	// may ask for. The default is 100 ms.
	GroupMinSessionTimeout time.Duration
	// GroupInitialDelay is how long a group that had no members waits for another
	// after each newcomer, before it assigns partitions. By default it does not wait.
	GroupInitialDelay time.Duration
	// Security says who may connect. By default anyone may, on loopback only.
	Security Security
	// Logger gets warnings and errors, and at Info the peers that a node goes
	// without. A healthy cluster logs nothing above that. The default is slog.Default().
	Logger *slog.Logger
}

// Cluster is a running broker. It is safe for concurrent use.
type Cluster struct{ nodes *embedded.Cluster }

// Start recovers what Dir holds and returns once the cluster takes writes. ctx
// bounds only the start; the cluster runs until Close.
//
// With NodeID it returns once that node is in sync. That takes a majority of the
// nodes, and at a cluster's first start all of them; they may start in any order.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	nodes, err := embedded.Open(embedded.ConfigOf(embedded.Settings[Security](config)))
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	for _, site := range nodes.Sites {
		if err == nil {
			err = nodes.Start(site.ID, node.Machine{FS: site.Dir, Listener: site.Listener})
		}
	}
	if err == nil {
		err = nodes.AwaitService(ctx)
	}
	c := &Cluster{nodes}
	if err != nil {
		_ = c.Close() // which would only repeat err
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	return c, nil
}

// Addrs returns the addresses of the nodes in this process, for a client's list of brokers.
func (c *Cluster) Addrs() []string { return c.nodes.Addrs() }

// Dialer returns a dialer by which this program's own clients reach the nodes, whatever
// Security demands of others. It proves that it knows the cluster secret, as the nodes
// do, and like them it counts toward none of Security's limits.
//
// Each call returns a new Dialer, on which ClientID may be set; leave TLS and
// SASLMechanism unset. It reaches no other cluster, so drop it when moving to Kafka.
func (c *Cluster) Dialer() *kafka.Dialer { return c.nodes.Dialer() }

// CreateTopic creates a topic with three replicas, or as many as there are
// nodes. It does nothing if the topic exists with that many partitions; with
// another number, the error wraps kafka.TopicAlreadyExists.
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int) error {
	return c.nodes.CreateTopic(ctx, name, partitions)
}

// Failed is closed once a node has met a fault that it cannot outlast, and has
// stopped. Close then returns the cause.
func (c *Cluster) Failed() <-chan struct{} { return c.nodes.Failed() }

// Close answers the requests in flight, syncs all logs, stops the nodes and
// releases Dir. With NodeID it first hands the node's work to its peers, for up to
// twice SessionTimeout, so that clients go on without a pause. It may be repeated.
func (c *Cluster) Close() error {
	c.nodes.HandOver(c.nodes.IDs()...)
	return c.nodes.Close()
}
