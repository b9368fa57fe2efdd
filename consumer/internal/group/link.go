package group

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire"
)

const (
	unknownNode = -1
	// suspicion is how long the coordinator may take before others are asked whether it has been replaced.
	suspicion = time.Second
)

// coordinator is which broker a member takes for its group's coordinator. The
// links share it, so that a failed commit also moves the heartbeats away from
// a broker that was deposed without knowing.
type coordinator struct {
	cluster *cluster.Client
	group   string
	owner   Owner
	node    atomic.Int32
}

func newCoordinator(config Config, owner Owner) *coordinator {
	c := &coordinator{cluster: config.Cluster, group: config.GroupID, owner: owner}
	c.node.Store(unknownNode)
	return c
}

func (c *coordinator) find(ctx context.Context) (int32, error) {
	if node := c.node.Load(); node != unknownNode {
		return node, nil
	}
	node, err := c.cluster.Coordinator(ctx, c.group)
	if err != nil {
		c.cluster.Rotate()
		return 0, c.noteSilence(ctx, err)
	}
	c.node.Store(node)
	return node, nil
}

func (c *coordinator) doubt(node int32) {
	if c.node.CompareAndSwap(node, unknownNode) {
		c.cluster.Rotate()
	}
}

// watch calls abandon if node is replaced while a request waits for it, as a
// frozen broker would keep that until its time-out. stop must follow.
func (c *coordinator) watch(ctx context.Context, node int32, abandon func()) (stop func()) {
	ended := make(chan struct{})
	timer := time.AfterFunc(suspicion, func() {
		defer close(ended)
		for ctx.Err() == nil {
			round, cancel := context.WithTimeout(ctx, suspicion)
			if found, err := c.cluster.Coordinator(round, c.group); err == nil && found != node {
				c.node.CompareAndSwap(node, found)
				abandon()
			}
			<-round.Done()
			cancel()
		}
	})
	return func() {
		if abandon(); !timer.Stop() {
			<-ended
		}
	}
}

// silenceError is the failure of a request that was put to every broker.
type silenceError struct{ error }

func (e silenceError) Unwrap() error { return e.error }

// noteSilence takes the error of a request to any broker, and tells the owner
// if it is not a broker's answer.
func (c *coordinator) noteSilence(ctx context.Context, err error) error {
	if _, answered := errors.AsType[kafka.Error](err); answered || ctx.Err() != nil {
		return err
	}
	c.owner.Unreachable(err)
	return silenceError{err}
}

// link is a connection that follows the coordinator, for one goroutine at a time.
type link struct {
	coordinator *coordinator
	conn        *wire.Conn
	node        int32
}

// call makes one attempt at an exchange with the coordinator. exchange returns
// the error codes of its answers too, so that call can tell when to look for another.
func (l *link) call(ctx context.Context, timeout time.Duration, exchange func(context.Context, kmsg.Requestor) error) error {
	node, err := l.coordinator.find(ctx)
	if err != nil {
		return err
	}
	if l.conn != nil && (l.node != node || l.conn.Err() != nil) {
		l.hangUp()
	}
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer l.coordinator.watch(attempt, node, cancel)()
	if l.conn == nil {
		l.node = node
		l.conn, err = l.coordinator.cluster.Dial(attempt, node)
	}
	if err == nil {
		err = exchange(attempt, l.conn)
	}
	if err != nil && ctx.Err() == nil && wire.Retriable(err) {
		l.coordinator.doubt(node)
	}
	return err
}

func (l *link) hangUp() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}
