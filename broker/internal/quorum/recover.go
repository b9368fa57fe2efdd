package quorum

import (
	"cmp"
	"context"
	"errors"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/retry"
)

// ErrLost means that the metadata cannot be recovered from any node.
var ErrLost = errors.New("no node has an intact copy of the cluster's metadata; nothing was deleted, so restore the whole directory from a backup")

// Export answers peer.RaftLogKey with the node's term and entries. Reject is
// set if some are known to be missing.
func (q *Quorum) Export() ([]byte, error) {
	whole, err := q.offer()
	if err != nil {
		return nil, err
	}
	return proto.Marshal(whole)
}

func (q *Quorum) offer() (*pb.Message, error) {
	whole, err := q.store.all()
	whole.Reject = new(q.short.Load())
	return whole, err
}

// recoverLog runs before a node that may have lost votes or entries takes part
// again. It hears every other node, and adopts the most recent log and highest
// term among all: that covers whatever it may have acknowledged. It also counts
// as having voted in that term. A new cluster starts the same way, with empty logs.
func (q *Quorum) recoverLog(ctx context.Context) error {
	best, err := q.offer()
	if err != nil {
		return err
	}
	term, short, intact := best.GetTerm(), best.GetReject(), !best.GetReject() && len(best.GetEntries()) > 0
	for node := range q.links {
		other, err := q.askForLog(ctx, node)
		if err != nil {
			return err
		}
		term, short = max(term, other.GetTerm()), short || other.GetReject()
		intact = intact || !other.GetReject() && len(other.GetEntries()) > 0
		if compareLogs(other, best) > 0 {
			best = other
		}
	}
	if short && !intact {
		return ErrLost
	}
	if term > 0 {
		if err := q.store.save(term, uint64(q.Self), best.GetEntries()); err != nil {
			return err
		}
	}
	q.short.Store(false)
	return nil
}

func compareLogs(a, b *pb.Message) int {
	lastTerm := func(entries []*pb.Entry) uint64 {
		if len(entries) == 0 {
			return 0
		}
		return entries[len(entries)-1].GetTerm()
	}
	return cmp.Or(cmp.Compare(lastTerm(a.GetEntries()), lastTerm(b.GetEntries())), cmp.Compare(len(a.GetEntries()), len(b.GetEntries())))
}

func (q *Quorum) askForLog(ctx context.Context, node int32) (*pb.Message, error) {
	for pause, warned := retry.New(time.Millisecond, q.tick), false; ; warned = true {
		whole, err := q.fetchLog(ctx, node)
		if err == nil {
			return whole, nil
		}
		if err := pause.Wait(ctx); err != nil {
			return nil, err
		}
		if !warned {
			q.Logger.Warn("waiting for a peer's copy of the metadata", "peer", node, "error", err)
		}
	}
}

func (q *Quorum) fetchLog(ctx context.Context, node int32) (*pb.Message, error) {
	conn, err := q.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	resp, err := conn.Request(ctx, &peer.Blob{Kind: peer.RaftLogKey})
	if err != nil {
		return nil, err
	}
	var whole pb.Message
	return &whole, proto.Unmarshal(resp.(*peer.Blob).Body, &whole)
}
