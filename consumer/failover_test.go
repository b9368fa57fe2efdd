package consumer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/onceward/onceward/consumer"
)

func (r *rig) leader() int {
	r.t.Helper()
	node, err := r.Leader(r.ctx, topic, 0)
	r.must(err)
	return node
}

func (r *rig) coordinator() int {
	r.t.Helper()
	node, err := r.Coordinator(r.ctx, group)
	r.must(err)
	return node
}

func TestConsumerFollowsFailovers(t *testing.T) {
	t.Parallel()
	kill, isolate := func(r *rig, node int) { r.Kill(node) }, func(r *rig, node int) { r.Isolate(node) }
	for name, c := range map[string]struct {
		victim func(*rig) int
		fault  func(*rig, int)
	}{
		"leader killed":        {(*rig).leader, kill},
		"leader isolated":      {(*rig).leader, isolate},
		"coordinator killed":   {(*rig).coordinator, kill},
		"coordinator isolated": {(*rig).coordinator, isolate},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 3)
			var l ledger
			run := r.run(r.consumer(consumer.Config{SessionTimeout: 3 * lively}), l.handler())
			r.send(keys(300, 30)...)
			r.awaitNoLag()
			r.must(r.Settle(r.ctx))

			victim := c.victim(r)
			c.fault(r, victim)
			r.until("another node takes over", func() bool { return c.victim(r) != victim })
			r.send(keys(300, 30)...)
			r.awaitNoLag()
			run.stop()
			repeats, err := l.audit(r.sent)
			r.must(err)
			if repeats > 0 && r.logs.count("went on without") == 0 {
				t.Errorf("%d effects were repeated, though the member kept its partitions", repeats)
			}
		})
	}
}

func TestClusterRestartsBetweenEffectAndCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a", "a")
	var l ledger
	applied, down := make(chan struct{}, 10), make(chan struct{})
	run := r.run(r.consumer(consumer.Config{}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		err := l.apply(ctx, m)
		applied <- struct{}{}
		<-down
		return err
	}))
	receive(r, applied, "the first effect")
	for node := 1; node <= 3; node++ {
		r.Kill(node)
	}
	close(down)
	r.until("all are handled while no broker runs", func() bool { return l.len() == 3 })
	r.must(r.Restart(1, 2, 3))
	r.send("a")
	r.awaitNoLag()
	run.stop()
	_, err := l.audit(r.sent)
	r.must(err)
}

func TestMemberThatIsCutOffStopsByItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a", "a")
	var tap tap
	started, cancelled := make(chan int64, 10), make(chan error, 10)
	cutOff := r.run(r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: shortSession}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		started <- m.Offset
		err := hold(ctx, nil)
		cancelled <- context.Cause(ctx)
		return err
	}))
	receive(r, started, "the handler")
	tap.sever()
	if cause := receive(r, cancelled, "the handler to be cancelled"); !errors.Is(cause, consumer.ErrRevoked) {
		t.Errorf("the handler was cancelled with %v", cause)
	}
	var l ledger
	r.run(r.consumer(consumer.Config{}), l.handler())
	r.awaitNoLag()

	r.send("a")
	r.awaitNoLag()
	cutOff.stop()
	r.wantEachOnce(&l)
	if len(started) > 0 {
		t.Errorf("the member started offset %d after its session had run out", <-started)
	}
}
