package redisstore_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
)

func TestWorkerPausedPastItsLeaseIsCancelledAndCanNeitherMarkNorUnlock(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		// wakesFirst means that A goes on while B still holds the lock.
		wakesFirst bool
		aReturns   error
	}{
		{"A succeeds after B has finished", false, nil},
		{"A succeeds while B works", true, nil},
		{"A fails while B works", true, consumer.Permanent(errors.New("cancelled in mid-call"))},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redisdedup.Config{LeaseTime: shortLease})
			guardA, proxy := r.behindProxy(redistest.Options(t))
			a := r.pause(guardA, "7", func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
				value, _ := r.push("A")(ctx, lease)
				return value, c.aReturns
			})
			proxy.Down()
			b := r.pause(r.Guard, "7", r.push("B"))
			wait.Receive(r.t, a.ctx.Done())
			r.wantError(context.Cause(a.ctx), redisdedup.ErrLockLost)
			if b.lease.Token() <= a.lease.Token() || !b.lease.MayHaveRun() || a.lease.MayHaveRun() {
				t.Errorf("A's lease is %+v and B's %+v; want a higher token and word of A for B", a.lease, b.lease)
			}
			proxy.Up()

			if !c.wakesFirst {
				r.must(b.finish())
			}
			holder := r.holder("7")
			err := a.finish()
			r.wantError(err, redisdedup.ErrLockLost, dedup.ErrUnavailable)
			if _, uncounted := consumer.RetryDelay(err); !uncounted || consumer.IsPermanent(err) {
				t.Errorf("the loss counts against the message: %v", err)
			}
			if c.wakesFirst {
				if now := r.holder("7"); now != holder || now == "" {
					t.Errorf("B's lock was %q, and is %q after A woke", holder, now)
				}
				r.wantState("7", dedup.Unclaimed)
				r.must(b.finish())
			}
			r.wantEffects("B")
			if result, err := guardA.Do(r.ctx, request("7"), r.never); err != nil || string(result.Value) != "B" {
				t.Errorf("A's retry got %+v, %v; want B's value", result, err)
			}
		})
	}
}

const doomedStore = "ONCEWARD_DOOMED_STORE"

func TestRetryTakesOverFromAKilledWorkerAndIsToldOfIt(t *testing.T) {
	if name := os.Getenv(doomedStore); name != "" {
		lockAndHang(t, name)
		return
	}
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	worker := exec.CommandContext(r.ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	worker.Env = append(os.Environ(), doomedStore+"="+r.config.Name)
	_, err := worker.StdinPipe()
	r.must(err)
	out, err := worker.StdoutPipe()
	r.must(err)
	r.must(worker.Start())
	var (
		key   string
		token int64
	)
	_, err = fmt.Fscan(bufio.NewReader(out), &key, &token)
	r.must(err)
	r.must(worker.Process.Kill())
	if worker.Wait() == nil {
		t.Fatal("the worker ended by itself")
	}
	dead := r.holder("7")

	_, err = r.Do(r.ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		if !lease.MayHaveRun() || lease.IdempotencyKey() != key || lease.Token() <= token || r.holder("7") == dead {
			t.Errorf("the retry has %+v and key %s; the dead worker had token %d and key %s", lease, lease.IdempotencyKey(), token, key)
		}
		return r.push("retry")(ctx, lease)
	})
	r.must(err)
	r.wantEffects("retry")
}

// lockAndHang is the process that is killed.
func lockAndHang(t *testing.T, name string) {
	guard, err := redisdedup.New(t.Context(), redistest.Client(t), redisdedup.Config{Name: name, LeaseTime: shortLease})
	if err == nil {
		_, err = guard.Do(t.Context(), request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
			lease.Queue().RPush(ctx, guard.Key("effects"), "doomed")
			fmt.Println(lease.IdempotencyKey(), lease.Token())
			_, err := io.Copy(io.Discard, os.Stdin)
			return nil, errors.Join(err, errors.New("the parent has gone"))
		})
	}
	t.Fatal(err)
}

func TestLockIsExtendedForAsLongAsTheHandlerRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: shortLease})
	slow := r.pause(r.Guard, "7", r.push("slow"))
	// Redis's own clock says when the first lease is well over.
	r.must(r.client.Set(r.ctx, r.Key("clock"), "", shortLease*3/2).Err())
	rival := start(func() error {
		_, err := r.open(r.client).Do(r.ctx, request("7"), r.never)
		return err
	})
	wait.Until(r.t, "a lease and a half", func() bool { return errors.Is(r.client.Get(r.ctx, r.Key("clock")).Err(), redis.Nil) })
	r.must(context.Cause(slow.ctx))
	r.must(slow.finish())
	r.must(wait.Receive(r.t, rival))
	r.wantEffects("slow")
}

func TestDeletedLockCancelsTheHandler(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: shortLease})
	a := r.pause(r.Guard, "7", r.push("A"))
	r.must(r.client.Del(r.ctx, r.lockKey("7")).Err())
	wait.Receive(r.t, a.ctx.Done())
	r.wantError(context.Cause(a.ctx), redisdedup.ErrLockLost)
	r.wantError(a.finish(), redisdedup.ErrLockLost, dedup.ErrOutcomeUnknown)
	r.wantEffects()
}

func TestDuplicateThatMeetsAHeldLockIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	failure := errors.New("the mail server is down")
	first := r.pause(r.Guard, "7", func(context.Context, *redisdedup.Lease) ([]byte, error) { return nil, failure })

	err := handle(r.ctx, r.Guard, message("7"), r.never)
	if _, uncounted := consumer.RetryDelay(err); !uncounted || consumer.IsPermanent(err) {
		t.Fatalf("the duplicate got %v; want to be asked for again", err)
	}
	impatient, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	_, err = r.Do(impatient, request("7"), r.never)
	r.wantError(err, context.DeadlineExceeded, dedup.ErrUnavailable)

	// Had the duplicate been acknowledged, this failure would lose the message.
	r.wantError(first.finish(), failure)
	r.must(handle(r.ctx, r.Guard, message("7"), r.push("duplicate")))
	r.wantEffects("duplicate")
}

func TestLockIsAnOrdinaryRedsyncMutex(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	held := r.pause(r.Guard, "7", r.push("7"))
	plain := redsync.New(goredis.NewPool(r.client)).NewMutex(r.lockKey("7"), redsync.WithExpiry(longLease))
	if _, taken := errors.AsType[*redsync.ErrTaken](plain.TryLockContext(r.ctx)); !taken {
		t.Error("redsync does not find the guard's lock taken")
	}
	r.must(held.finish())
	r.must(plain.TryLockContext(r.ctx))
}

// Records outlive the code that wrote them.
func TestStoredMarkerHasTheDocumentedLayout(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	held := r.pause(r.Guard, "7", r.push("value"))
	begun, owner := r.client.Get(r.ctx, r.recordKey("7")).Val(), r.holder("7")
	r.must(held.finish())
	token := string(binary.BigEndian.AppendUint64(nil, uint64(held.lease.Token())))
	origin := begun[9:61]
	if done := r.client.Get(r.ctx, r.recordKey("7")).Val(); begun != "b"+token+origin+owner || done != "d"+token+origin+"value" {
		t.Errorf("the record was %q, and is %q", begun, done)
	}
}

func TestFailureAndPanicFreeTheLockAndDropTheQueue(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: time.Hour})
	var leases []redisdedup.Lease
	attempt := func(end func() error) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v", value)
			}
		}()
		_, err = r.Do(r.ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
			leases = append(leases, *lease)
			value, _ := r.push(fmt.Sprint(len(leases)))(ctx, lease)
			return value, end()
		})
		return err
	}
	// An error of another guard's, as from a nested call, is the handler's own.
	r.wantError(attempt(func() error { return dedup.ErrConflict }), dedup.ErrConflict)
	if err := attempt(func() error { panic("boom") }); err == nil || err.Error() != "panic: boom" {
		t.Errorf("got %v; want the panic passed on", err)
	}
	r.must(attempt(func() error { return nil }))
	r.wantEffects("3")
	for i := range leases {
		lease := &leases[i]
		if lease.MayHaveRun() != (i > 0) || lease.IdempotencyKey() != leases[0].IdempotencyKey() ||
			i > 0 && lease.Token() <= leases[i-1].Token() {
			t.Errorf("attempt %d has %+v", i+1, lease)
		}
	}
}

func TestHandlerThatReturnsAnotherStoresConflictIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	r.wantError(handle(r.ctx, r.Guard, message("7"), func(context.Context, *redisdedup.Lease) ([]byte, error) {
		return nil, dedup.ErrConflict
	}), dedup.ErrConflict)
}

func TestFailedAttemptBindsTheIDToItsContent(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	timeout := errors.New("the charge of 10 timed out")
	_, err := r.Do(r.ctx, request("7"), func(context.Context, *redisdedup.Lease) ([]byte, error) { return nil, timeout })
	r.wantError(err, timeout)
	_, err = r.Do(r.ctx, dedup.Request{Scope: topic, ID: "7", Payload: []byte("99")}, r.never)
	r.wantError(err, dedup.ErrConflict)
	_, err = r.Do(r.ctx, request("7"), r.push("10"))
	r.must(err)
	r.wantEffects("10")
}

func TestMarkerIsWrittenThoughTheCallerHasGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	ctx, cancel := context.WithCancel(r.ctx)
	_, err := r.Do(ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		cancel()
		return r.push("7")(ctx, lease)
	})
	r.must(err)
	r.wantEffects("7")
	_, err = r.Do(ctx, request("8"), r.never)
	r.wantError(err, context.Canceled, dedup.ErrUnavailable)
	r.wantNoLocks()
}
