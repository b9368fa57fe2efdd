package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
)

func messages(ids ...string) (run []*consumer.Message) {
	for _, id := range ids {
		run = append(run, message(id))
	}
	return run
}

// feed gives run to handler as a consumer would, since a run may end early for time
// alone. It returns the messages from the first that failed, and its error.
func feed(ctx context.Context, handler consumer.Handler, run []*consumer.Message) (left []*consumer.Message, calls int, err error) {
	for len(run) > 0 {
		calls++
		results := handler.Handle(ctx, run)
		failed := slices.IndexFunc(results, func(err error) bool { return err != nil })
		if failed < 0 {
			break
		}
		if slices.ContainsFunc(results[failed+1:], func(err error) bool { return !errors.Is(err, consumer.ErrNotReached) }) {
			return run, calls, fmt.Errorf("the results go on after a failure: %v", results)
		}
		if run = run[failed:]; !errors.Is(results[failed], consumer.ErrNotReached) {
			return run, calls, results[failed]
		}
	}
	return nil, calls, nil
}

// offer feeds run to a handler that pushes each id, and then calls during.
func (r *rig) offer(
	guard *redisdedup.Guard, run []*consumer.Message, during func(id string, lease *redisdedup.Lease) error,
) (left []*consumer.Message, err error) {
	left, _, err = feed(r.ctx, guard.Handler(func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		_, _ = r.push(m.ID())(ctx, lease)
		return during(m.ID(), lease)
	}), run)
	return left, err
}

func nothing(string, *redisdedup.Lease) error { return nil }

func TestRunWaitsOnceForItsLocksAndOnceForItsMarkers(t *testing.T) {
	t.Parallel()
	master, replica, _ := lagging(t)
	r := newRigOn(t, master.Client, redisdedup.Config{})
	r.must(handle(r.ctx, r.Guard, message("warm-up"), r.push("warm-up")))
	r.must(master.Client.ConfigResetStat(r.ctx).Err())
	_, calls, err := feed(r.ctx, r.Handler(r.record), messages("1", "2", "2", "3", "4"))
	r.must(err)
	if stats := master.Client.Info(r.ctx, "commandstats").Val(); !strings.Contains(stats, fmt.Sprintf("cmdstat_wait:calls=%d,", 2*calls)) {
		t.Errorf("want two waits in each of %d runs:\n%s", calls, stats)
	}
	r.client = replica.Client
	r.wantEffects("warm-up", "=1", "=2", "=3", "=4")
}

// On a server with WAITAOF, two waits for each message would take over half an hour.
func TestOneKeyFlowsThoughRedisSyncsOnlyEachSecond(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, redistest.Private(t, "--appendfsync", "everysec").Client, redisdedup.Config{})
	var (
		sent []kafka.Message
		want []string
	)
	for n := range 1000 {
		sent, want = append(sent, order(strconv.Itoa(n), "k", "")), append(want, "k="+strconv.Itoa(n))
	}
	ended, stop := r.consume(r.publish(sent...), "mailer", r.Handler(r.record))
	wait.Until(r.t, "all to be applied", func() bool { return r.Stats().Applied == int64(len(sent)) })
	stop()
	r.must(wait.Receive(r.t, ended))
	r.wantEffects(want...)
}

func TestEachMarkerOfARunIsWrittenBeforeTheNextMessageStarts(t *testing.T) {
	t.Parallel()
	options := redistest.Options(t)
	options.PoolSize = 1
	r := newRigOn(t, redistest.Open(t, options), redisdedup.Config{})
	run := messages("1", "2", "1", "3", "3", "4")
	run[4].Value = []byte("99")
	var (
		before []string
		token  int64
	)
	_, err := r.offer(r.Guard, run, func(id string, lease *redisdedup.Lease) error {
		r.wantEffects(before...)
		if lease.Token() <= token || lease.MayHaveRun() {
			t.Errorf("%s has %+v after token %d", id, lease, token)
		}
		before, token = append(before, id), lease.Token()
		return nil
	})
	r.must(err)
	r.wantEffects("1", "2", "3", "4")
	r.wantNoLocks()
	if stats := r.Stats(); stats != (dedup.Stats{Applied: 4, Duplicates: 1, Conflicts: 1}) {
		t.Errorf("the counts are %+v", stats)
	}
}

func TestRunEndsAtAFailureAndLeavesNoTraceOfTheRest(t *testing.T) {
	t.Parallel()
	down := errors.New("the mail server is down")
	for want, fail := range map[error]func(*rig, *redisdedup.Lease) error{
		down: func(*rig, *redisdedup.Lease) error { return down },
		redisdedup.ErrCommandRefused: func(r *rig, lease *redisdedup.Lease) error {
			return lease.Queue().Do(r.ctx, "no-such-command", "key").Err()
		},
		redisdedup.ErrPartlyApplied: func(r *rig, lease *redisdedup.Lease) error {
			return lease.Queue().Incr(r.ctx, r.Key("effects")).Err()
		},
		redisdedup.ErrLockLost: func(r *rig, _ *redisdedup.Lease) error { return r.client.Del(r.ctx, r.lockKey("2")).Err() },
	} {
		t.Run(want.Error(), func(t *testing.T) {
			r := newRig(t, redisdedup.Config{LeaseTime: longLease})
			left, err := r.offer(r.Guard, messages("1", "2", "3"), func(id string, lease *redisdedup.Lease) error {
				if id == "2" {
					return fail(r, lease)
				}
				return nil
			})
			r.wantError(err, want)
			if r.wantNoLocks(); len(left) != 2 || slices.Contains(r.effects(), "3") {
				t.Fatalf("%d messages are left, with effects %q", len(left), r.effects())
			}
			r.wantState("1", dedup.ClaimApplied)
			_, err = r.offer(r.Guard, left[1:], func(_ string, lease *redisdedup.Lease) error {
				if lease.MayHaveRun() {
					t.Error("a message that was not reached counts as attempted")
				}
				return nil
			})
			r.must(err)
		})
	}
}

// snapshot returns a function that undoes every write after it, as a crash or a failover can.
func (r *rig) snapshot() (restore func()) {
	dumps := map[string]string{}
	for _, key := range r.client.Keys(r.ctx, "*").Val() {
		dumps[key] = r.client.Dump(r.ctx, key).Val()
	}
	return func() {
		r.must(r.client.FlushAll(r.ctx).Err())
		for key, dump := range dumps {
			r.must(r.client.Restore(r.ctx, key, 0, dump).Err())
		}
	}
}

func TestMarkersThatRedisLosesDuringARunAreWrittenAgainOrNotReported(t *testing.T) {
	t.Parallel()
	for name, lockLost := range map[string]bool{"the lock lasts": false, "the lock has run out": true} {
		t.Run(name, func(t *testing.T) {
			r := newRigOn(t, redistest.Private(t, "--appendonly", "no").Client, redisdedup.Config{LeaseTime: longLease, AssumeDurable: true})
			var restore func()
			left, err := r.offer(r.Guard, messages("1", "2", "3"), func(id string, _ *redisdedup.Lease) error {
				switch id {
				case "1":
					restore = r.snapshot()
				case "3":
					if restore(); lockLost {
						return r.client.Del(r.ctx, r.lockKey("2")).Err()
					}
				}
				return nil
			})
			if lockLost {
				r.wantError(err, redisdedup.ErrLockLost, dedup.ErrOutcomeUnknown)
				r.wantEffects()
				_, err = r.offer(r.Guard, left, func(id string, lease *redisdedup.Lease) error {
					if !lease.MayHaveRun() {
						t.Errorf("the second attempt at %s was not told of the first", id)
					}
					return nil
				})
			}
			r.must(err)
			r.wantEffects("1", "2", "3")
		})
	}
}

func TestRivalsMarkerDoesNotVouchForThoseThatARunHasLost(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t, "--appendonly", "no")
	r := newRigOn(t, server.Client, redisdedup.Config{LeaseTime: longLease, AssumeDurable: true})
	guard, proxy := r.behindProxy(server.Options())
	lateClaim := proxy.Arm(r.recordKey("3"), faultproxy.CutAndHold)
	var restore func()
	left, err := r.offer(guard, messages("1", "2", "3"), func(id string, _ *redisdedup.Lease) error {
		switch id {
		case "1":
			restore = r.snapshot()
		case "3":
			restore()
			r.must(r.client.Del(r.ctx, r.lockKey("3")).Err())
			r.must(handle(r.ctx, r.Guard, message("2"), r.push("rival")))
			lateClaim.Release()
			wait.Until(r.t, "the late claim to set the lock again", func() bool { return r.holder("3") != "" })
		}
		return nil
	})
	r.wantState("1", dedup.ClaimApplied)
	r.wantError(err, redisdedup.ErrLockLost)
	_, err = r.offer(r.Guard, left, nothing)
	r.must(err)
	r.wantEffects("rival", "1", "3")
}

func TestTokensRiseThroughARunWhoseClaimWasSentTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: longLease})
	guard, proxy := r.behindProxy(redistest.Options(t))
	failure := errors.New("the rival fails")
	rival := r.pause(r.Guard, "1", func(context.Context, *redisdedup.Lease) ([]byte, error) { return nil, failure })
	proxy.Arm(r.recordKey("2"), faultproxy.CutAfter)
	again := proxy.Arm(r.recordKey("2"), faultproxy.Hold)
	var tokens []int64
	result := start(func() error {
		_, err := r.offer(guard, messages("1", "2"), func(_ string, lease *redisdedup.Lease) error {
			tokens = append(tokens, lease.Token())
			return nil
		})
		return err
	})
	wait.Receive(r.t, again.Happened())
	r.wantError(rival.finish(), failure)
	again.Release()
	r.must(wait.Receive(r.t, result))
	if r.wantEffects("1", "2"); !slices.IsSorted(tokens) {
		t.Errorf("the tokens are %v, so the second message's write would be refused", tokens)
	}
}

func TestRunStopsAtAMessageThatARivalHolds(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: longLease})
	rival := r.pause(r.Guard, "2", r.push("rival"))
	left, err := r.offer(r.Guard, messages("1", "2", "3"), nothing)
	if _, uncounted := consumer.RetryDelay(err); !uncounted || len(left) != 2 {
		t.Fatalf("%d messages are left after %v", len(left), err)
	}
	r.must(rival.finish())
	_, err = r.offer(r.Guard, left, nothing)
	r.must(err)
	r.wantEffects("1", "rival", "3")
}
