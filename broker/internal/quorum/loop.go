package quorum

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/controller"
)

var errRewound = errors.New("the controller counts on entries that this node no longer has")

// loop is the state that only the goroutine of Run touches.
type loop struct {
	*Quorum
	node    *raft.RawNode
	calls   map[string]*call
	applied uint64

	stalled         bool
	leader          uint64
	lastLeader      uint64
	ticks           int
	leaderlessTicks int
	// vacantTerm is a term known to have no leader, plus one.
	vacantTerm uint64
	fencing    map[int32]*call
}

func (l *loop) run(ctx context.Context) (err error) {
	// The library panics on states that it finds impossible. That ends this node, not its host.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("raft gave up: %v", cause)
		}
	}()
	l.node, err = raft.NewRawNode(&raft.Config{
		ID:              uint64(l.Self),
		ElectionTick:    electionTicks,
		HeartbeatTick:   1,
		Storage:         l.store,
		MaxSizePerMsg:   1 << 20,
		MaxInflightMsgs: 256,
		CheckQuorum:     true,
		PreVote:         true,
		Logger:          &raft.DefaultLogger{Logger: stdlog.New(io.Discard, "", 0)},
	})
	if err != nil {
		return err
	}
	l.leader, l.fencing = raft.None, map[int32]*call{}
	l.vacate(0)
	ticker := time.NewTicker(l.tick)
	defer ticker.Stop()
	for err == nil {
		for l.node.HasReady() {
			if err := l.handleReady(ctx); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			l.onTick()
		case task := <-l.tasks:
			task(l)
		case m := <-l.inbox:
			err = l.step(m)
			for n := len(l.inbox); n > 0 && err == nil; n-- {
				err = l.step(<-l.inbox)
			}
		}
	}
	return err
}

func (l *loop) step(m *pb.Message) error {
	if m.GetType() == pb.MsgHeartbeat && m.GetCommit() > l.store.last() {
		return errRewound
	}
	if m.GetType() != pb.MsgPreVote && m.GetType() != pb.MsgVote { // which a node that hears nobody sends too
		from := l.links[int32(m.GetFrom())]
		from.silentTicks, from.refused = 0, false
	}
	_ = l.node.Step(m) // what it refuses counts as lost on the way
	return nil
}

func (l *loop) onTick() {
	l.node.Tick()
	l.ticks++
	l.leaderlessTicks++
	if l.leader != raft.None {
		l.leaderlessTicks = 0
	}
	for _, link := range l.links {
		link.silentTicks++
	}
	for ticket, c := range l.calls {
		if c.idleTicks++; c.ctx.Err() != nil {
			delete(l.calls, ticket)
		} else if c.idleTicks >= resendTicks {
			l.send(c)
		}
	}
	if l.Voters[l.ticks%len(l.Voters)] == l.Self {
		l.fillVacancy()
	}
	l.fenceTheDead()
	l.publish(l.View().Image)
}

func (l *loop) begin(c *call) {
	l.calls[c.ticket] = c
	l.send(c)
}

func (l *loop) send(c *call) {
	c.idleTicks = 0
	switch {
	case l.leader == raft.None:
	case c.data == nil:
		l.node.ReadIndex([]byte(c.ticket))
	default:
		_ = l.node.Propose(c.data) // a dropped proposal is sent again
	}
}

func (l *loop) handleReady(ctx context.Context) error {
	ready := l.node.Ready()
	if ready.MustSync {
		state := l.node.BasicStatus().HardState
		if err := l.persist(ctx, state.GetTerm(), state.GetVote(), ready.Entries); err != nil {
			return err
		}
	}
	for _, m := range ready.Messages {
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
	if leaderChanged && l.leader != raft.None {
		l.welcomeLeader()
	}
	return nil
}

// persist outlasts a disk that is full or failing. The node takes no part
// meanwhile, and soon sends its clients elsewhere.
func (l *loop) persist(ctx context.Context, term, vote uint64, entries []*pb.Entry) error {
	for tries := 0; ; tries++ {
		err := l.store.save(term, vote, entries)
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
	view := View{image, controller.NoLeader, l.leaderlessTicks > sessionTicks/2, old.outdated}
	if l.leader != raft.None {
		view.Controller, view.Adrift = int32(l.leader), false
	}
	if view.Adrift = view.Adrift || l.stalled; view == *old {
		return
	}
	view.outdated = make(chan struct{})
	l.OnView(&view)
	l.view.Store(&view)
	close(old.outdated)
}
