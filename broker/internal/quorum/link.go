package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/wire"
)

// queueLength bounds the Raft messages that wait for a link or for the loop.
// Raft resends what is dropped.
const queueLength = 1024

// shortPauses is how often the pause between dials doubles before it is a tick.
const shortPauses = 6

// link carries Raft messages to one peer.
type link struct {
	outbox chan *pb.Message
	// broken is set from the end of a connection, or a failure to make one, until there is another.
	broken atomic.Bool
	// reached is set once there has been a connection.
	reached atomic.Bool
	// foreign is set while the peer has proved to be of another cluster.
	foreign atomic.Bool

	// These belong to the Raft loop.
	silentTicks int
	refused     bool
}

// down reports whether the peer is known to have died, and has not been heard or reached since.
func (k *link) down() bool { return k.refused && k.broken.Load() }

func enqueue(queue chan<- *pb.Message, m *pb.Message) {
	select {
	case queue <- m:
	default:
	}
}

// Receive takes the body of a peer.RaftKey request.
func (q *Quorum) Receive(body []byte) error {
	m, err := q.decode(body)
	if err == nil {
		err = checkMessage(m)
	}
	switch {
	case err != nil:
		return err
	case m.GetTo() != uint64(q.Self) || !slices.Contains(q.store.voters, m.GetFrom()):
		return fmt.Errorf("node %d got a Raft message from %d to %d: check that every node has the same peers", q.Self, m.GetFrom(), m.GetTo())
	case m.GetFrom() != uint64(q.Self): // else it is a proposal that has been passed back, and will be repeated
		enqueue(q.inbox, m)
	}
	return nil
}

// keepLink stays connected to a peer even when there is nothing to say, since
// a refused connection is the quickest sign that it has died. It returns an error
// if the node has yet to meet its cluster, and too many peers are of another.
func (q *Quorum) keepLink(ctx context.Context, node int32) error {
	link := q.links[node]
	outbox := link.outbox
	for failures, reported, missed := 0, false, false; ctx.Err() == nil; {
		conn, err := q.Dial(ctx, node)
		// Whoever lacks the secret has proved nothing, and so has no say in whether this node runs.
		foreign := errors.Is(err, gate.ErrOtherCluster)
		link.foreign.Store(foreign)
		mismatch := foreign || errors.Is(err, gate.ErrWrongSecret)
		if mismatch && !reported {
			q.Logger.Error("a peer's address leads to a node that is not of this cluster", "peer", node, "error", err)
		}
		reported = mismatch
		if foreign && !q.met.Load() && q.lacksMajority(isForeign) {
			return fmt.Errorf("it is not of the same cluster as its peers, so check its directory and their addresses: %w", err)
		}
		if link.broken.Store(err != nil); err == nil {
			link.reached.Store(true)
			q.feed(ctx, conn, outbox)
			link.broken.Store(true)
			conn.Close()
			q.do(ctx, func(*loop) {}) // which ends its calm
			failures = 0
			continue
		}
		if !missed && !link.reached.Load() && q.peersOverdue() {
			missed = true
			q.Logger.Warn("a peer has not answered since this node started", "peer", node, "error", err)
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			q.do(ctx, func(l *loop) { l.peerRefused(node) })
		}
		// The first pauses are short: the peer may be starting too, or be dying and have accepted a last connection.
		pause := q.tick >> max(0, shortPauses-failures)
		failures = min(failures+1, shortPauses)
		for len(outbox) > 0 {
			<-outbox
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return nil
}

func isForeign(k *link) bool { return k.foreign.Load() }

func (q *Quorum) feed(ctx context.Context, conn *wire.Conn, outbox <-chan *pb.Message) {
	defer context.AfterFunc(ctx, conn.Close)()
	for {
		select {
		case m := <-outbox:
			if body, err := q.encode(m); err == nil {
				conn.Send(&peer.Blob{Kind: peer.RaftKey, Body: body}, time.Now().Add(q.SessionTimeout))
			}
		case <-conn.Done():
			return
		}
	}
}
