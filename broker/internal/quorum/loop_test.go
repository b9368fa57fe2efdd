package quorum

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

// bench drives node 1 of 3 by hand, so that a panic of the library reaches the test.
type bench struct {
	*testing.T
	*loop
}

func newBench(t *testing.T, fs disk.FS) (*bench, error) {
	q, err := New(Config{
		Self: 1, Voters: []int32{1, 2, 3}, Log: openLog(t, fs), SessionTimeout: time.Second,
		SnapshotEntries: 3, Logger: slog.New(slog.DiscardHandler), OnView: func(*View) {},
	})
	if err != nil {
		return nil, err
	}
	b := &bench{t, &loop{Quorum: q, calls: map[string]*call{}}}
	must(t, b.start(), b.flush(t.Context()))
	return b, nil
}

// take reports whether the message was accepted.
func (b *bench) take(body []byte) bool {
	if b.Receive(body) != nil || len(b.inbox) == 0 {
		return false
	}
	if err := b.step(b.Context(), <-b.inbox); !errors.Is(err, errRewound) {
		must(b, err)
	}
	return true
}

func (b *bench) from(node uint64, m *pb.Message) bool {
	m.From, m.To = &node, new(uint64(1))
	body, err := b.encode(m)
	must(b, err)
	return b.take(body)
}

func (b *bench) settle() { must(b, b.flush(b.Context())) }

// win has node 2 grant what node 1 needs to lead and to commit.
func (b *bench) win() {
	_ = b.node.ForgetLeader()
	must(b, b.node.Campaign())
	term := b.node.BasicStatus().GetTerm() + 1
	for _, kind := range []pb.MessageType{pb.MsgPreVoteResp, pb.MsgVoteResp, pb.MsgAppResp} {
		b.settle()
		b.from(2, &pb.Message{Type: &kind, Term: &term, Index: new(b.store.last())})
	}
	b.settle()
}

func TestNodeLeadsAndThenFollowsFromASnapshot(t *testing.T) {
	b, err := newBench(t, simdisk.NewMemory())
	must(t, err)
	if b.win(); b.View().Controller != 1 || b.applied != 1 {
		t.Errorf("node %d leads, and %d entries are applied", b.View().Controller, b.applied)
	}
	if !b.from(3, &pb.Message{Type: pb.MsgSnap.Enum(), Term: new(uint64(5)), Snapshot: snapshotAt(t, 4, 9)}) {
		t.Fatal("a sound snapshot was refused")
	}
	if b.settle(); b.View().Controller != 3 || b.Cluster() != "at 9" {
		t.Errorf("node %d leads cluster %q", b.View().Controller, b.Cluster())
	}
}

func TestSnapshotThatIsLostOnTheWayIsSentAgain(t *testing.T) {
	b, err := newBench(t, simdisk.NewMemory())
	must(t, err)
	b.win()
	term := new(b.store.term)
	for range 10 {
		must(t, b.node.Propose(command(t, "")))
		b.settle()
		b.from(2, &pb.Message{Type: pb.MsgAppResp.Enum(), Term: term, Index: new(b.store.last())})
	}
	snapshots := 0
	for range 5 { // node 3 is up, has nothing, and gets all but the snapshots
		b.from(3, &pb.Message{Type: pb.MsgHeartbeatResp.Enum(), Term: term})
		for b.settle(); len(b.links[3].outbox) > 0; b.settle() {
			if m := <-b.links[3].outbox; m.GetType() == pb.MsgSnap {
				snapshots++
			} else if m.GetType() == pb.MsgApp && m.GetIndex() > 0 {
				b.from(3, &pb.Message{Type: pb.MsgAppResp.Enum(), Term: term, Index: m.Index, Reject: new(true)})
			}
		}
	}
	if snapshots < 2 {
		t.Errorf("%d snapshots were sent", snapshots)
	}
}
