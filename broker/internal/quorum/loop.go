package quorum

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/beat"
)

var errRewound = errors.New("the controller counts on entries that this node no longer has")

// loop is the state that only the goroutine of Run touches.
type loop struct {
	*Quorum
	node    *raft.RawNode
	calls   map[string]*call
	applied uint64

	stalled, retired bool
	leader           uint64
	lastLeader       uint64
	ticks            int
	leaderlessTicks  int
	// vacantTerm is a term known to have no leader, plus one.
	vacantTerm uint64
	fencing    map[int32]*call
	// readsAsked is the highest count of reads that a heartbeat of this term has carried.
	readsAsked, readsTerm uint64
	// compactAfter is a tick before which the log is left as it is.
	compactAfter int
}

func (l *loop) run(ctx context.Context) (err error) {
	// The library panics on states that it finds impossible. That ends this node, not its host.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("raft gave up: %v", cause)
		}
	}()
	err = l.start()
	clock := time.NewTimer(l.tick)
	defer clock.Stop()
	// onBeat is set while the clock waits for the beat, and span is for how many ticks its next strike stands.
	for onBeat, span := false, 1; err == nil; {
		if err := l.flush(ctx); err != nil {
			return err
		}
		if onBeat && !l.calm() {
			onBeat, span = false, 1
			clock.Reset(l.tick + l.stagger())
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-clock.C:
			l.onTick(span)
			wait := l.tick
			if l.calm() {
				onBeat, wait = true, beat.Until(beat.Ticks*l.tick)
			}
			span = max(1, int((wait+l.tick/2)/l.tick))
			clock.Reset(wait)
		case task := <-l.tasks:
			task(l)
		case m := <-l.inbox:
			err = l.step(ctx, m)
			for n := len(l.inbox); n > 0 && err == nil; n-- {
				err = l.step(ctx, <-l.inbox)
			}
		}
	}
	return err
}

func (l *loop) start() error {
	l.leader, l.fencing = raft.None, map[int32]*call{}
	snapshot, err := l.store.Snapshot()
	if err == nil {
		err = l.install(snapshot)
	}
	if err != nil {
		return err
	}
	l.node, err = raft.NewRawNode(&raft.Config{
		ID:              uint64(l.Self),
		ElectionTick:    electionTicks,
		HeartbeatTick:   1,
		Storage:         l.store,
		Applied:         l.store.base,
		MaxSizePerMsg:   1 << 20,
		MaxInflightMsgs: 256,
		CheckQuorum:     true,
		PreVote:         true,
		Logger:          &raft.DefaultLogger{Logger: stdlog.New(io.Discard, "", 0)},
	})
	if err == nil {
		l.vacate(0)
	}
	return err
}

// step takes a message that has passed checkMessage, and checks it against the node's state.
func (l *loop) step(ctx context.Context, m *pb.Message) error {
	switch m.GetType() {
	case pb.MsgHeartbeat:
		if err := l.flush(ctx); err != nil { // so that the store has the log as Raft does
			return err
		}
		if m.GetCommit() > l.store.last() {
			return errRewound
		}
	case pb.MsgAppResp:
		if !m.GetReject() && m.GetIndex() > l.store.last() {
			m.Index = nil // but its term still counts
		}
	case pb.MsgHeartbeatResp:
		if m.GetTerm() != l.readsTerm || readsIn(m) > l.readsAsked {
			m.Context = nil
		}
	case pb.MsgSnap:
		m.Snapshot.Metadata.ConfState = l.store.confState()
	}
	if m.GetType() != pb.MsgPreVote && m.GetType() != pb.MsgVote { // which a node that hears nobody sends too
		from := l.links[int32(m.GetFrom())]
		from.silentTicks, from.refused = 0, false
	}
	_ = l.node.Step(m) // what it refuses counts as lost on the way
	return nil
}

func readsIn(heartbeat *pb.Message) uint64 {
	if len(heartbeat.Context) != readCounter {
		return 0
	}
	return binary.LittleEndian.Uint64(heartbeat.Context)
}

// calm reports whether the node waits for nothing, and has heard those that it should
// since the tick before the last. Raft's clock then moves once a beat, which spaces out the
// heartbeats without making a late one count for more.
func (l *loop) calm() bool {
	for node, link := range l.links {
		if l.hears(node) && (link.silentTicks > 1 || link.refused || link.broken.Load()) {
			return false
		}
	}
	return l.leader != raft.None && len(l.calls) == 0
}

// stagger is the part of a tick that a node adds when it leaves the beat. Two that went
// on in step after losing the controller would often split the vote.
func (l *loop) stagger() time.Duration {
	return l.tick * time.Duration(slices.Index(l.Voters, l.Self)) / time.Duration(len(l.Voters))
}

// hears is false between followers.
func (l *loop) hears(node int32) bool { return l.leader == uint64(l.Self) || l.leader == uint64(node) }

// onTick follows a sleep of span ticks.
func (l *loop) onTick(span int) {
	l.node.Tick()
	l.ticks++
	l.leaderlessTicks++
	if l.leader != raft.None {
		l.leaderlessTicks = 0
	}
	for node, link := range l.links {
		if link.silentTicks > 0 { // and so it was silent throughout
			link.silentTicks += span - 1
		}
		if link.silentTicks++; l.hears(node) && link.silentTicks > brokenTicks && link.broken.Load() {
			l.peerRefused(node)
		}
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
