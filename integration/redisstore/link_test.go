package redisstore_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
)

// eachCut runs test for every way of losing a request or its reply, with go-redis
// sending it again and with that left to the guard.
func eachCut(t *testing.T, test func(t *testing.T, r *rig, guard *redisdedup.Guard, cut func(pattern string))) {
	t.Parallel()
	for name, action := range map[string]faultproxy.Action{"request": faultproxy.CutBefore, "reply": faultproxy.CutAfter} {
		for retrier, retries := range map[string]int{"go-redis": 3, "the guard": -1} {
			t.Run(name+" lost, resent by "+retrier, func(t *testing.T) {
				r := newRig(t, redisdedup.Config{LeaseTime: time.Hour})
				options := redistest.Options(t)
				options.MaxRetries = retries
				guard, proxy := r.behindProxy(options)
				test(t, r, guard, func(pattern string) { proxy.Arm(pattern, action) })
			})
		}
	}
}

func TestCutWhileLockingDoesNotShutTheWorkerOut(t *testing.T) {
	eachCut(t, func(t *testing.T, r *rig, guard *redisdedup.Guard, cut func(string)) {
		cut(r.recordKey("7"))
		r.must(handle(r.ctx, guard, message("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
			if lease.MayHaveRun() {
				t.Error("the first attempt was told of an earlier one")
			}
			return r.push("7")(ctx, lease)
		}))
		r.wantEffects("7")
	})
}

func TestCutWhileMarkingLeavesOneEffect(t *testing.T) {
	eachCut(t, func(t *testing.T, r *rig, guard *redisdedup.Guard, cut func(string)) {
		cut("the effect")
		result, err := guard.Do(r.ctx, request("7"), r.push("the effect"))
		r.must(err)
		if stats := guard.Stats(); result.Duplicate || stats != (dedup.Stats{Applied: 2}) {
			t.Errorf("got %+v and %+v; want it applied, after the warm-up", result, stats)
		}
		r.wantEffects("the effect")
	})
}

func TestCutWhileACommandFailsRepeatsNothing(t *testing.T) {
	eachCut(t, func(_ *testing.T, r *rig, guard *redisdedup.Guard, cut func(string)) {
		cut("third")
		_, err := guard.Do(r.ctx, request("7"), r.wrongType)
		r.wantError(err, redisdedup.ErrPartlyApplied)
		r.wantEffects("first")
	})
}

func TestCutWhileKeepingAConflictKeepsItOnce(t *testing.T) {
	eachCut(t, func(t *testing.T, r *rig, guard *redisdedup.Guard, cut func(string)) {
		reuse := func(payload string) {
			_, err := guard.Do(r.ctx, dedup.Request{Scope: topic, ID: "warm-up", Payload: []byte(payload)}, r.never)
			r.wantError(err, dedup.ErrConflict)
		}
		reuse("98")
		cut("conflicts-seen")
		reuse("99")
		kept := ""
		for conflict, err := range r.Conflicts(r.ctx) {
			r.must(err)
			kept += string(conflict.Message.Value) + " "
		}
		if kept != "98 99 " {
			t.Errorf("the conflicts are %q", kept)
		}
	})
}

func TestMarkerThatArrivesLateDoesNotRunItsCommandsAgain(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t)
	r := newRigOn(t, server.Client, redisdedup.Config{})
	guard, proxy := r.behindProxy(server.Options())
	late := proxy.Arm("the effect", faultproxy.CutAndHold)
	_, err := guard.Do(r.ctx, request("7"), r.push("the effect"))
	r.must(err)

	writes := func() string { return r.client.HGet(r.ctx, "onceward:{"+r.config.Name+"}:store", "writes").Val() }
	before := writes()
	late.Release()
	wait.Until(r.t, "the first request to run", func() bool { return writes() != before })
	r.wantEffects("the effect")
}

// stall, once it is on, keeps a client's pipelines unwritten until over is closed, and lets no lock be freed.
type stall struct {
	on   atomic.Bool
	over chan struct{}
}

func (*stall) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *stall) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		// Of redsync's scripts, that which frees a lock takes only its key and value.
		if s.on.Load() && command.Name() == "evalsha" && len(command.Args()) == 5 {
			command.SetErr(errors.New("stalled"))
			return command.Err()
		}
		return next(ctx, command)
	}
}

func (s *stall) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		if s.on.Load() {
			<-s.over
		}
		return next(ctx, commands)
	}
}

func TestMarkerThatLeavesAfterDoHasReturnedHasTheValueAsItWas(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: shortLease})
	// This loads the scripts, for a marker that is not sent twice.
	r.must(handle(r.ctx, r.Guard, message("warm-up"), r.push("warm-up")))
	client, s := redistest.Open(t, redistest.Options(t)), &stall{over: make(chan struct{})}
	client.AddHook(s)
	buffer := []byte("receipt 7")
	_, err := r.open(client).Do(r.ctx, request("7"), func(context.Context, *redisdedup.Lease) ([]byte, error) {
		s.on.Store(true)
		return buffer, nil
	})
	r.wantError(err, dedup.ErrOutcomeUnknown)
	copy(buffer, "receipt 8")
	r.must(r.client.Persist(r.ctx, r.lockKey("7")).Err())
	close(s.over)
	if result, err := r.Do(r.ctx, request("7"), r.never); err != nil || string(result.Value) != "receipt 7" {
		t.Errorf("the duplicate got %q, %v", result.Value, err)
	}
}

func TestLockGrantedAfterItsCallerLeftIsFreed(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: time.Hour})
	guard, proxy := r.behindProxy(redistest.Options(t))
	held := proxy.Arm(r.recordKey("7"), faultproxy.Hold)
	ctx, cancel := context.WithCancel(r.ctx)
	left := start(func() error { return handle(ctx, guard, message("7"), r.never) })
	wait.Receive(r.t, held.Happened())
	cancel()
	r.wantError(wait.Receive(r.t, left), context.Canceled, dedup.ErrUnavailable)

	lastToken := func() string { return r.client.HGet(r.ctx, "onceward:{"+r.config.Name+"}:store", "token").Val() }
	before := lastToken()
	held.Release()
	wait.Until(r.t, "the claim to land", func() bool { return lastToken() != before })
	_, err := r.Do(r.ctx, request("7"), r.push("7"))
	r.must(err)
	r.wantEffects("7")
}

func TestStuckRequestHoldsUpNoOtherMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: time.Hour})
	guard, proxy := r.behindProxy(redistest.Options(t))
	var (
		faults  []*faultproxy.Fault
		results []<-chan error
	)
	for _, id := range []string{"a", "b", "c"} {
		fault := proxy.Arm(r.recordKey(id), faultproxy.Hold)
		faults = append(faults, fault)
		results = append(results, start(func() error { return handle(r.ctx, guard, message(id), r.push("stuck")) }))
		wait.Receive(r.t, fault.Happened())
	}
	r.must(handle(r.ctx, guard, message("7"), r.push("free")))
	for i, fault := range faults {
		fault.Release()
		r.must(wait.Receive(r.t, results[i]))
	}
	r.wantEffects("free", "stuck", "stuck", "stuck")
}

func TestOutageCountsNoAttemptAndSaysWhetherTheHandlerRan(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: shortLease})
	guard, proxy := r.behindProxy(redistest.Options(t))
	after := handle(r.ctx, guard, message("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		proxy.Down()
		return r.push("cut off")(ctx, lease)
	})
	r.wantError(after, dedup.ErrUnavailable, dedup.ErrOutcomeUnknown)
	before := handle(r.ctx, guard, message("8"), r.never)
	r.wantError(before, dedup.ErrUnavailable)
	for _, err := range []error{after, before} {
		if _, uncounted := consumer.RetryDelay(err); !uncounted || consumer.IsPermanent(err) {
			t.Errorf("the outage counts against the message: %v", err)
		}
	}
	proxy.Up()
	_, err := guard.Do(r.ctx, request("7"), r.push("again"))
	r.must(err)
	r.wantEffects("again")
}
