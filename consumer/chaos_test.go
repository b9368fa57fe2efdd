package consumer_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
)

var chaosSeed = flag.Uint64("chaos.seed", 0, "the seed of the faults in TestCrashesLoseAndReorderNothing; 0 draws one")

func TestCrashesLoseAndReorderNothing(t *testing.T) {
	t.Parallel()
	seed := *chaosSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-chaos.seed=%d", seed)
	dice := rand.New(rand.NewPCG(seed, 0))

	r := newRig(t, 6)
	var l ledger
	var failures atomic.Int64
	handle := consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if m.Offset%97 == 0 && m.Attempt() == 1 {
			failures.Add(1)
			return errDeclined
		}
		return l.apply(ctx, m)
	})
	type member struct {
		*consumer.Consumer
		tap *tap
		run *running
	}
	start := func() member {
		m := member{tap: new(tap)}
		m.Consumer = r.consumer(consumer.Config{Dialer: m.tap.dialer(), SessionTimeout: 300 * time.Millisecond, Window: 1 << (3 + dice.IntN(8))})
		m.run = r.run(m.Consumer, scripted{pace: consumer.Pace{MaxRun: 1 + dice.IntN(20)}, handle: handle.Handle})
		return m
	}
	members := []member{start(), start()}
	replace := func(fault func(*tap)) {
		m := &members[dice.IntN(len(members))]
		fault(m.tap)
		m.run.stop()
		_ = m.Close() // after a crash it reports what is uncommitted
		*m = start()
	}
	restart := func(victim int) {
		r.Kill(victim)
		r.must(r.Restart(victim))
		r.must(r.Settle(r.ctx))
	}
	faults := []func(){
		func() { replace((*tap).sever) },
		func() { replace(func(*tap) {}) },
		func() { members[0].tap.sever(); members[0].tap.mend() },
		func() { restart(r.leader()) },
		func() { restart(r.coordinator()) },
	}
	for _, i := range dice.Perm(len(faults)) {
		r.send(keys(2000, 50)...)
		underway := r.sent - 1000 - dice.IntN(1000)
		r.until("work is under way", func() bool { return l.len() >= underway })
		faults[i]()
	}
	r.awaitNoLag()
	repeats, err := l.audit(r.sent)
	r.must(err)
	if failures.Load() == 0 || r.logs.count(joined) < 4 {
		t.Errorf("%d handler failures and %d joins: the faults did not happen", failures.Load(), r.logs.count(joined))
	}
	t.Logf("%d of %d messages came again", repeats, r.sent)
}
