package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/retry"
)

// errLost means that the metadata cannot be recovered from any node.
var errLost = errors.New("no node has an intact copy of the cluster's metadata; nothing was deleted, so restore the whole directory from a backup")

// Export answers peer.RaftLogKey with the node's term, snapshot and entries.
// Reject is set if some are known to be missing, and Context is the cluster's id.
func (q *Quorum) Export() ([]byte, error) {
	whole, err := q.offer()
	if err != nil {
		return nil, err
	}
	return q.encode(whole)
}

func (q *Quorum) offer() (*pb.Message, error) {
	whole, err := q.store.all()
	whole.Reject, whole.Context = new(q.short.Load()), []byte(q.Cluster())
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
	offers := []*pb.Message{best}
	cluster, witness := q.Cluster(), q.Self
	for _, node := range q.Voters {
		if node == q.Self {
			continue
		}
		other, err := q.askForLog(ctx, node)
		if err != nil {
			return err
		}
		if id := string(other.Context); cluster == "" {
			cluster, witness = id, node
		} else if id != "" && id != cluster {
			return fmt.Errorf("nodes %d and %d belong to different clusters: check their addresses and directories", witness, node)
		}
		offers = append(offers, other)
	}
	var term uint64
	var short, intact bool
	for _, offer := range offers {
		term, short = max(term, offer.GetTerm()), short || offer.GetReject()
		intact = intact || !offer.GetReject() && lastOf(offer).GetIndex() > 0
		if a, b := lastOf(offer), lastOf(best); cmp.Or(cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetIndex(), b.GetIndex())) > 0 {
			best = offer
		}
	}
	if short && !intact {
		return errLost
	}
	if term > 0 {
		if err := q.store.save(&pb.Message{Term: &term, Vote: new(uint64(q.Self)), Snapshot: best.Snapshot, Entries: best.Entries}); err != nil {
			return err
		}
	}
	q.short.Store(false)
	return nil
}

// lastOf returns the index and term at which an offer ends.
func lastOf(offer *pb.Message) *pb.Entry {
	if n := len(offer.Entries); n > 0 {
		return offer.Entries[n-1]
	}
	snapshot := offer.Snapshot.GetMetadata()
	return &pb.Entry{Index: new(snapshot.GetIndex()), Term: new(snapshot.GetTerm())}
}

// askForLog goes on until it has an answer. At a cluster's first start that is no trouble, until the peer is overdue.
func (q *Quorum) askForLog(ctx context.Context, node int32) (*pb.Message, error) {
	for pause, said := retry.New(time.Millisecond, q.tick), slog.LevelDebug; ; {
		whole, err := q.fetchLog(ctx, node)
		if err == nil {
			return whole, nil
		}
		if errors.Is(err, errOtherSize) {
			return nil, fmt.Errorf("node %d cannot be a peer: %w", node, err)
		}
		if err := pause.Wait(ctx); err != nil {
			return nil, err
		}
		switch {
		case said < slog.LevelWarn && (q.Cluster() != "" || q.peersOverdue()):
			said = slog.LevelWarn
			q.Logger.Warn("waiting for a peer's copy of the metadata", "peer", node, "error", err)
		case said < slog.LevelInfo && time.Since(q.started) > q.SessionTimeout/3:
			said = slog.LevelInfo
			q.Logger.Info("waiting for a peer, since a node's first start needs them all", "peer", node, "error", err)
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
	return q.parseOffer(resp.(*peer.Blob).Body)
}

func (q *Quorum) parseOffer(body []byte) (*pb.Message, error) {
	whole, err := q.decode(body)
	if err != nil {
		return nil, err
	}
	if whole.Snapshot == nil {
		return nil, errMalformed
	}
	return whole, checkChange(whole)
}
