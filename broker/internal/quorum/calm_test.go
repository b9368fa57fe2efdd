package quorum

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

// yesMan is a peer that grants all that it is asked, unless it is frozen.
type yesMan struct {
	frozen     atomic.Bool
	heartbeats atomic.Int64
}

func (y *yesMan) serve(b *bench, node int32) {
	answers := map[pb.MessageType]pb.MessageType{
		pb.MsgPreVote: pb.MsgPreVoteResp, pb.MsgVote: pb.MsgVoteResp, pb.MsgApp: pb.MsgAppResp, pb.MsgHeartbeat: pb.MsgHeartbeatResp,
	}
	for {
		select {
		case m := <-b.links[node].outbox:
			if m.GetType() == pb.MsgHeartbeat {
				y.heartbeats.Add(1)
			}
			if !y.frozen.Load() {
				last := m.GetIndex() + uint64(len(m.Entries))
				enqueue(b.inbox, &pb.Message{Type: new(answers[m.GetType()]), From: m.To, To: m.From, Term: m.Term, Index: &last})
			}
		case <-b.Context().Done():
			return
		}
	}
}

func TestControllerSpacesOutHeartbeatsOnlyWhileAllAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := newBench(t, simdisk.NewMemory())
		must(t, err)
		var sound, failing yesMan
		go sound.serve(b, 2)
		go failing.serve(b, 3)
		go func() { _ = b.run(t.Context()) }()
		wantHeartbeats := func(when string, want int64) {
			time.Sleep(3 * beat.Ticks * b.tick)
			before := sound.heartbeats.Load()
			time.Sleep(sessionTicks * b.tick)
			if got := sound.heartbeats.Load() - before; got < want-1 || got > want+1 {
				t.Fatalf("%s, a session had %d heartbeats, want %d", when, got, want)
			}
		}
		wantHeartbeats("at first", sessionTicks/beat.Ticks)

		failing.frozen.Store(true)
		frozen := time.Now()
		wantHeartbeats("with a silent peer", sessionTicks)
		status, err := b.Status(t.Context())
		must(t, err)
		if off := status.Voters[2].Heard.Sub(frozen).Abs(); off > beat.Ticks*b.tick {
			t.Fatalf("the peer's silence is miscounted by %v", off)
		}

		failing.frozen.Store(false)
		wantHeartbeats("once it answers again", sessionTicks/beat.Ticks)
	})
}
