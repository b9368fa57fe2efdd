// Package admin inspects and changes the topics and groups of a cluster,
// Onceward's or Kafka's. Its types are also the JSON that the command line prints.
package admin

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

// Unknown stands for a node, an offset or a lag that there is none of, or that could not be learned.
const Unknown = -1

// nodePatience is how long a node may take to answer.
const nodePatience = 3 * time.Second

// Client is safe for concurrent use. It keeps a connection to each node that it has asked.
type Client struct {
	cluster *cluster.Client

	mu    sync.Mutex
	conns map[int32]*wire.Conn // nil once closed
}

// New connects to nothing yet. dialer may be nil.
func New(brokers []string, dialer *kafka.Dialer) (*Client, error) {
	c, err := cluster.New(brokers, dialer)
	if err != nil {
		return nil, err
	}
	return &Client{cluster: c, conns: map[int32]*wire.Conn{}}, nil
}

// Close fails the calls in progress and all later ones. It may be repeated.
func (c *Client) Close() {
	c.cluster.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.conns = nil
}

// node is one node as the target of kmsg's RequestWith methods, for requests that are safe to repeat.
type node struct {
	client *Client
	id     int32
}

func (n node) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	for {
		conn, kept, err := n.connection(ctx)
		if err != nil {
			return nil, err
		}
		resp, err := conn.Request(ctx, req)
		if err == nil || errors.Is(err, kafka.UnsupportedVersion) {
			return resp, err
		}
		n.hangUp(conn)
		if !kept || ctx.Err() != nil { // a kept one may only have gone stale
			return nil, err
		}
	}
}

func (n node) connection(ctx context.Context) (conn *wire.Conn, kept bool, err error) {
	c := n.client
	c.mu.Lock()
	conn = c.conns[n.id]
	c.mu.Unlock()
	if conn != nil {
		return conn, true, nil
	}
	if conn, err = c.cluster.Dial(ctx, n.id); err != nil {
		return nil, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch other := c.conns[n.id]; {
	case c.conns == nil:
		conn.Close()
		return nil, false, net.ErrClosed
	case other != nil:
		conn.Close()
		return other, false, nil
	}
	c.conns[n.id] = conn
	return conn, false, nil
}

func (n node) hangUp(conn *wire.Conn) {
	conn.Close()
	n.client.mu.Lock()
	defer n.client.mu.Unlock()
	if n.client.conns[n.id] == conn {
		delete(n.client.conns, n.id)
	}
}

// persist repeats try through a failover, until ctx ends. It gives up at once on
// a refusal, on a topic that does not exist and when no node can be reached.
func (c *Client) persist(ctx context.Context, try func() error) error {
	for pause := retry.New(10*time.Millisecond, 500*time.Millisecond); ; c.cluster.Rotate() {
		err := try()
		if err == nil || !wire.Retriable(err) || errors.Is(err, kafka.UnknownTopicOrPartition) || errors.Is(err, cluster.ErrUnreachable) || c.closed() {
			return err
		}
		if pause.Wait(ctx) != nil {
			return errors.Join(err, ctx.Err())
		}
	}
}

func (c *Client) closed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conns == nil
}
