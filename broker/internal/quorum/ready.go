package quorum

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/controller"
)

// flush stores, sends and applies all that Raft has decided.
func (l *loop) flush(ctx context.Context) error {
	for l.node.HasReady() {
		if err := l.handleReady(ctx); err != nil {
			return err
		}
	}
	l.compact()
	return nil
}

func (l *loop) handleReady(ctx context.Context) error {
	ready := l.node.Ready()
	if received := !raft.IsEmptySnap(ready.Snapshot); received || ready.MustSync {
		state := l.node.BasicStatus().HardState
		change := &pb.Message{Term: new(state.GetTerm()), Vote: new(state.GetVote()), Entries: ready.Entries}
		if received {
			change.Snapshot = ready.Snapshot
		}
		if err := l.persist(ctx, change); err != nil {
			return err
		}
		if err := l.install(change.Snapshot); err != nil {
			return err
		}
	}
	var snapshotsTo []uint64
	for _, m := range ready.Messages {
		if m.GetType() == pb.MsgSnap {
			snapshotsTo = append(snapshotsTo, m.GetTo())
		} else if m.GetType() == pb.MsgHeartbeat && readsIn(m) > 0 {
			l.readsTerm, l.readsAsked = m.GetTerm(), readsIn(m)
		}
		enqueue(l.links[int32(m.GetTo())].outbox, m)
	}
	for _, read := range ready.ReadStates {
		if c := l.calls[string(read.RequestCtx)]; c != nil {
			c.readIndex = max(read.Index, 1)
		}
	}
	leaderChanged := ready.SoftState != nil && ready.Lead != l.leader
	if leaderChanged {
		l.leader = ready.Lead
	}
	if err := l.apply(ready.CommittedEntries); err != nil {
		return err
	}
	l.node.Advance(ready)
	for _, to := range snapshotsTo {
		// If it is lost on the way, the follower refuses the entries behind it, and is sent another.
		l.node.ReportSnapshot(to, raft.SnapshotFinish)
	}
	if leaderChanged && l.leader != raft.None {
		l.welcomeLeader()
	}
	return nil
}

// persist outlasts a disk that is full or failing. The node takes no part
// meanwhile, and soon sends its clients elsewhere.
func (l *loop) persist(ctx context.Context, change *pb.Message) error {
	for tries := 0; ; tries++ {
		err := l.store.save(change)
		if err == nil {
			l.stalled = false
			return nil
		}
		if tries == 0 {
			l.Logger.Error("the node waits for its disk", "error", err)
		}
		l.stalled = tries > sessionTicks/2
		l.publish(l.View().Image)
		select {
		case <-time.After(l.tick):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// apply publishes the effect of entries, and only then answers the calls that waited for them.
func (l *loop) apply(entries []*pb.Entry) error {
	image := l.View().Image
	results := map[string]error{}
	for _, e := range entries {
		if e.GetIndex() <= l.applied {
			continue
		}
		if l.applied = e.GetIndex(); len(e.GetData()) == 0 {
			continue
		}
		entry, err := controller.Decode(e.GetData())
		if err != nil {
			return err
		}
		if image == l.View().Image {
			image = image.Clone()
		}
		result := image.Apply(l.applied, entry.Command)
		if _, repeat := results[entry.Ticket]; !repeat && l.calls[entry.Ticket] != nil {
			results[entry.Ticket] = result
		}
	}
	l.publish(image)
	for ticket, c := range l.calls {
		if result, ok := results[ticket]; ok || c.readIndex > 0 && c.readIndex <= l.applied {
			c.answer <- result
			delete(l.calls, ticket)
		}
	}
	return nil
}

func (l *loop) publish(image *controller.Image) {
	old := l.View()
	view := View{image, controller.NoLeader, l.leaderlessTicks > sessionTicks/2, l.outnumbered(), old.outdated}
	if l.leader != raft.None {
		view.Controller, view.Adrift = int32(l.leader), false
	}
	if view.Adrift = view.Adrift || l.stalled || l.retired; view == *old {
		return
	}
	view.outdated = make(chan struct{})
	l.OnView(&view)
	l.view.Store(&view)
	close(old.outdated)
}
