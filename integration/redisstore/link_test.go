package redisstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/faultproxy"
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
	r.await("the first request to run", func() bool { return writes() != before })
	r.wantEffects("the effect")
}

func TestLockGrantedAfterItsCallerLeftIsFreed(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: time.Hour})
	guard, proxy := r.behindProxy(redistest.Options(t))
	held := proxy.Arm(r.recordKey("7"), faultproxy.Hold)
	ctx, cancel := context.WithCancel(r.ctx)
	left := start(func() error { return handle(ctx, guard, message("7"), r.never) })
	receive(r, held.Happened())
	cancel()
	r.wantError(receive(r, left), context.Canceled, dedup.ErrUnavailable)

	lastToken := func() string { return r.client.HGet(r.ctx, "onceward:{"+r.config.Name+"}:store", "token").Val() }
	before := lastToken()
	held.Release()
	r.await("the claim to land", func() bool { return lastToken() != before })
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
		receive(r, fault.Happened())
	}
	r.must(handle(r.ctx, guard, message("7"), r.push("free")))
	for i, fault := range faults {
		fault.Release()
		r.must(receive(r, results[i]))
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
