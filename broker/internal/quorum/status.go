package quorum

import (
	"context"
	"time"

	"github.com/segmentio/kafka-go"
	"go.etcd.io/raft/v3"
)

// Status is the quorum as its leader sees it.
type Status struct {
	Leader       int32
	Term, Commit uint64
	Voters       []Voter
}

// Voter is how far a node holds the log, and when it was last heard from.
type Voter struct {
	Node  int32
	Last  uint64
	Heard time.Time
}

// Status fails with kafka.NotLeaderForPartition unless this node is the controller.
func (q *Quorum) Status(ctx context.Context) (*Status, error) {
	answer := make(chan *Status, 1)
	q.do(ctx, func(l *loop) { answer <- l.status() })
	select {
	case status := <-answer:
		if status == nil {
			return nil, kafka.NotLeaderForPartition
		}
		return status, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *loop) status() *Status {
	own := l.node.Status()
	if own.RaftState != raft.StateLeader {
		return nil
	}
	status := &Status{Leader: l.Self, Term: own.GetTerm(), Commit: own.GetCommit()}
	for _, node := range l.Voters {
		voter := Voter{Node: node, Last: own.Progress[uint64(node)].Match, Heard: time.Now()}
		if link := l.links[node]; link != nil {
			voter.Heard = voter.Heard.Add(-time.Duration(link.silentTicks) * l.tick)
		}
		status.Voters = append(status.Voters, voter)
	}
	return status
}
