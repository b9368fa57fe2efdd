// Package cluster tells a client which brokers there are and which of them
// leads a partition or coordinates a group or a transaction.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// attemptTimeout is how long one broker may take before the next is asked.
const attemptTimeout = 5 * time.Second

// ErrUnreachable means that every known broker was tried in vain.
var ErrUnreachable = errors.New("no broker answered")

// Client caches cluster metadata. It is safe for concurrent use, and runs
// nothing in the background: its users refresh what they find stale.
type Client struct {
	seeds  []string
	dialer *kafka.Dialer

	turn chan struct{} // held while conn or next is in use
	conn *wire.Conn
	next int

	closed context.Context
	close  context.CancelFunc

	mu      sync.RWMutex
	brokers map[int32]string
	topics  map[string]*Topic
}

// New checks the addresses and connects to nothing yet. dialer may be nil.
func New(brokers []string, dialer *kafka.Dialer) (*Client, error) {
	if len(brokers) == 0 {
		return nil, errors.New("Config.Brokers is empty: give at least one host:port")
	}
	var problems []error
	for i, addr := range brokers {
		if _, _, err := wire.SplitAddr(addr); err != nil {
			problems = append(problems, fmt.Errorf("Config.Brokers[%d]: %w", i, err))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	c := &Client{
		seeds:   slices.Clone(brokers),
		dialer:  dialer,
		turn:    make(chan struct{}, 1),
		brokers: map[int32]string{},
		topics:  map[string]*Topic{},
	}
	c.closed, c.close = context.WithCancel(context.Background())
	return c, nil
}

// Close fails the requests in progress and all later ones. Connections from
// Dial stay their callers' to close. It may be repeated.
func (c *Client) Close() {
	c.close()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	c.hangUp()
}

// Dial opens a connection of the caller's own to a broker that Refresh or
// Coordinator has named.
func (c *Client) Dial(ctx context.Context, node int32) (*wire.Conn, error) {
	c.mu.RLock()
	addr, ok := c.brokers[node]
	c.mu.RUnlock()
	if !ok {
		return nil, fmt.Errorf("broker %d has no known address: %w", node, kafka.BrokerNotAvailable)
	}
	return wire.Dial(ctx, c.dialer, addr)
}

// Request sends req to any broker that answers, trying each once, so req must
// be safe to repeat. It lets kmsg's RequestWith methods work on a Client.
func (c *Client) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.closed, cancel)()

	addrs := c.candidates()
	var failures []error
	// One try more than there are brokers, as the kept connection may have gone stale.
	for range len(addrs) + 1 {
		if c.closed.Err() != nil {
			return nil, net.ErrClosed
		}
		resp, err := c.attempt(ctx, addrs, req)
		if err == nil {
			return resp, nil
		}
		c.hangUp()
		if ctx.Err() != nil || !wire.Retriable(err) {
			return nil, errors.Join(ctx.Err(), err)
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("%w: %w", ErrUnreachable, errors.Join(failures[1:]...))
}

func (c *Client) attempt(ctx context.Context, addrs []string, req kmsg.Request) (resp kmsg.Response, err error) {
	if c.conn == nil {
		if c.conn, err = c.connect(ctx, addrs); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return c.conn.Request(ctx, req)
}

// Rotate makes the next Request go to another broker. Call it when an answer
// looks stale, as those of a broker that is cut off from its peers do.
func (c *Client) Rotate() {
	select {
	case c.turn <- struct{}{}:
		c.hangUp()
		<-c.turn
	default:
	}
}

func (c *Client) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

func (c *Client) candidates() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	addrs := slices.AppendSeq(slices.Clone(c.seeds), maps.Values(c.brokers))
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// Coordinator asks which broker coordinates group.
func (c *Client) Coordinator(ctx context.Context, group string) (node int32, err error) {
	return c.findCoordinator(ctx, "group", &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
}

// TransactionCoordinator asks which broker coordinates a transactional id.
func (c *Client) TransactionCoordinator(ctx context.Context, id string) (node int32, err error) {
	return c.findCoordinator(ctx, "transactional id", &kmsg.FindCoordinatorRequest{CoordinatorKey: id, CoordinatorType: 1})
}

func (c *Client) findCoordinator(ctx context.Context, kind string, req *kmsg.FindCoordinatorRequest) (node int32, err error) {
	resp, err := req.RequestWith(ctx, c)
	if err == nil {
		err = wire.Error(resp.ErrorCode)
	}
	if err != nil {
		return 0, fmt.Errorf("find the coordinator of %s %q: %w", kind, req.CoordinatorKey, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.learnBroker(resp.NodeID, resp.Host, resp.Port)
	return resp.NodeID, nil
}

func (c *Client) learnBroker(node int32, host string, port int32) {
	c.brokers[node] = net.JoinHostPort(host, strconv.Itoa(int(port)))
}
