package quorum

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

// trio is three registered nodes, whose links stay open.
type trio struct {
	nodes map[int32]*Quorum
	// cut is a node whose messages are lost, both ways.
	cut atomic.Int32
}

func newTrio(t *testing.T) *trio {
	c, voters := &trio{nodes: map[int32]*Quorum{}}, []int32{1, 2, 3}
	for _, id := range voters {
		q, err := New(Config{
			Self: id, Voters: voters, Log: openLog(t, simdisk.NewMemory()), SessionTimeout: 3 * time.Second,
			Logger: slog.New(slog.DiscardHandler), OnView: func(*View) {},
		})
		must(t, err)
		c.nodes[id] = q
	}
	for from, q := range c.nodes {
		for to := range q.links {
			go c.carry(t, from, to)
		}
		go func() { _ = (&loop{Quorum: q, calls: map[string]*call{}}).run(t.Context()) }()
		time.Sleep(q.tick / 3) // as processes start at different moments
	}
	for id, q := range c.nodes {
		must(t, q.Propose(t.Context(), controller.Command{Register: &controller.Register{Replaces: controller.Registration{Node: id}, Incarnation: "run"}}))
	}
	return c
}

func (c *trio) carry(t *testing.T, from, to int32) {
	for {
		select {
		case m := <-c.nodes[from].links[to].outbox:
			if cut := c.cut.Load(); cut != from && cut != to {
				select {
				case <-time.After(time.Millisecond):
					enqueue(c.nodes[to].inbox, m)
				case <-t.Context().Done():
				}
			}
		case <-t.Context().Done():
			return
		}
	}
}

// Calm nodes tick at the same moments. If they went on doing so, one election in ten would split the vote.
func TestSilentControllerIsFencedInTime(t *testing.T) {
	for range 100 { // as Raft draws its time-outs at random
		synctest.Test(t, func(t *testing.T) {
			c := newTrio(t)
			tick := c.nodes[1].tick
			time.Sleep(3*beat.Ticks*tick + beat.Until(beat.Ticks*tick) + tick/2)
			silent := c.nodes[1].View().Controller
			c.cut.Store(silent)
			witness, since := c.nodes[silent%3+1], time.Now().Add(-tick/2) // its last heartbeat
			for view := witness.View(); view.Live(silent); view = witness.View() {
				<-view.Outdated()
			}
			if took := time.Since(since); took < witness.SessionTimeout || took > witness.SessionTimeout*6/5 {
				t.Errorf("it was fenced after %v", took)
			}
		})
	}
}
