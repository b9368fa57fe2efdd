package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/internal/wait"
)

// wrongType queues a command that works, one that fails, and one more.
func (r *rig) wrongType(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
	lease.Queue().RPush(ctx, r.Key("effects"), "first")
	lease.Queue().Incr(ctx, r.Key("effects"))
	lease.Queue().RPush(ctx, r.Key("effects"), "third")
	return nil, nil
}

func TestCommandBeforeOneOfTheWrongTypeIsNotRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	_, viaDo := r.Do(r.ctx, request("7"), r.wrongType)
	for _, err := range []error{
		viaDo, handle(r.ctx, r.Guard, message("7"), r.never), handle(r.ctx, r.open(r.client), message("7"), r.never),
	} {
		r.wantError(err, redisdedup.ErrPartlyApplied)
		if !consumer.IsPermanent(err) || !strings.Contains(err.Error(), `command 2 of 3, "incr": WRONGTYPE`) {
			t.Errorf("got %v; want a permanent error that names the command", err)
		}
	}
	r.wantEffects("first")
	r.wantState("7", dedup.ClaimParked)
	if stats := r.Stats(); stats != (dedup.Stats{Parked: 1}) {
		t.Errorf("stats are %+v", stats)
	}

	r.must(r.Discard(r.ctx, topic, "7"))
	r.must(handle(r.ctx, r.Guard, message("7"), r.never))
	_, err := r.Do(r.ctx, request("7"), r.never)
	r.wantError(err, dedup.ErrDiscarded)
	r.wantState("7", dedup.ClaimDiscarded)
	r.wantEffects("first")
}

func TestDiscardRefusesIDsThatAreUnknownLockedOrDone(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	refused := func(reason string) {
		t.Helper()
		if err := r.Discard(r.ctx, topic, "7"); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v; want a refusal as %s", err, reason)
		}
	}
	refused("no attempt")
	held := r.pause(r.Guard, "7", r.push("7"))
	refused("holds its lock")
	r.must(held.finish())
	refused("was applied")
	r.wantState("7", dedup.ClaimApplied)
}

func TestBadCommandIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{LeaseTime: time.Hour})
	key := r.Key("other")
	cases := map[string]func(q redisdedup.Commands){
		"Invalid command":     func(q redisdedup.Commands) { q.Do(r.ctx, "nonesuch", key) },
		"number of arguments": func(q redisdedup.Commands) { q.Do(r.ctx, "set", key) },
		"no key arguments":    func(q redisdedup.Commands) { q.Do(r.ctx, "select", 1) },
		"belongs to a store":  func(q redisdedup.Commands) { q.Del(r.ctx, key, r.recordKey("8")) },
		"inside the script":   func(q redisdedup.Commands) { q.Do(r.ctx, "EVAL", "return 1", 1, key) },
		"BinaryMarshaler":     func(q redisdedup.Commands) { q.Set(r.ctx, key, struct{}{}, 0) },
		"4097 words":          func(q redisdedup.Commands) { q.RPush(r.ctx, key, make([]any, redisdedup.MaxCommandWords-1)...) },
		"limit is 4194304":    func(q redisdedup.Commands) { q.Set(r.ctx, key, make([]byte, redisdedup.MaxQueuedBytes), 0) },
		"1001 commands": func(q redisdedup.Commands) {
			for range redisdedup.MaxCommands {
				q.Incr(r.ctx, key)
			}
		},
	}
	// They run at once, so as to share batches with each other and with good messages.
	var workers sync.WaitGroup
	for reason, queue := range cases {
		workers.Go(func() {
			_, err := r.Do(r.ctx, request(reason), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
				lease.Queue().RPush(ctx, r.Key("effects"), "bad")
				queue(lease.Queue())
				return nil, nil
			})
			if !errors.Is(err, redisdedup.ErrCommandRefused) || !consumer.IsPermanent(err) || !strings.Contains(err.Error(), reason) {
				t.Errorf("got %v; want a permanent refusal with %q", err, reason)
			}
			if _, err := r.Do(r.ctx, request(reason), r.push("mended")); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	r.wantEffects(strings.Fields(strings.Repeat("mended ", len(cases)))...)
}

func TestQueueWorksAtItsLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	_, err := r.Do(r.ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		lease.Queue().RPush(ctx, r.Key("effects"), make([]any, redisdedup.MaxCommandWords-2)...)
		for range redisdedup.MaxCommands - 1 {
			lease.Queue().RPush(ctx, r.Key("effects"), make([]byte, 4000))
		}
		return nil, nil
	})
	r.must(err)
	if got, want := len(r.effects()), redisdedup.MaxCommandWords-2+redisdedup.MaxCommands-1; got != want {
		t.Errorf("the list has %d entries; want %d", got, want)
	}
}

func TestQueuedValuesArriveAsGoRedisWouldSendThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	now, n := time.Now(), 7
	values := []any{
		nil, "", "a b\r\n\x00\xff", []byte{0, 1}, -1, int8(-8), uint64(1 << 63), int64(1<<62 + 1), 0.1, float32(0.1), 1e30,
		true, false, now, &now, (*time.Time)(nil), time.Second, &n, (*int)(nil), net.IPv4(10, 0, 0, 1), marshaler{},
	}
	r.must(r.client.RPush(r.ctx, r.Key("direct"), values...).Err())
	_, err := r.Do(r.ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		lease.Queue().RPush(ctx, r.Key("effects"), values...)
		return nil, nil
	})
	r.must(err)
	r.wantEffects(r.client.LRange(r.ctx, r.Key("direct"), 0, -1).Val()...)
}

type marshaler struct{}

func (marshaler) MarshalBinary() ([]byte, error) { return []byte("marshalled"), nil }

func TestQueueTakesEveryKindOfCommand(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	news := r.client.Subscribe(r.ctx, r.Key("news"))
	defer func() { _ = news.Close() }()
	_, err := news.Receive(r.ctx)
	r.must(err)
	_, err = r.Do(r.ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		q := lease.Queue()
		q.HSet(ctx, r.Key("hash"), map[string]any{"cents": 1})
		q.HIncrBy(ctx, r.Key("hash"), "cents", 1<<60)
		q.SetNX(ctx, r.Key("hash"), "a reply of nil is no failure", time.Hour)
		q.ZAdd(ctx, r.Key("sorted"), redis.Z{Score: 1.5, Member: "m"})
		q.ZUnionStore(ctx, r.Key("union"), &redis.ZStore{Keys: []string{r.Key("sorted")}})
		q.XAdd(ctx, &redis.XAddArgs{Stream: r.Key("stream"), Values: []string{"id", "7"}})
		q.Expire(ctx, r.Key("stream"), time.Hour)
		q.Publish(ctx, r.Key("news"), "typed")
		q.Do(ctx, "PUBLISH", r.Key("news"), "by name")
		return nil, nil
	})
	r.must(err)
	got := fmt.Sprintln(r.client.HGet(r.ctx, r.Key("hash"), "cents").Val(), r.client.ZScore(r.ctx, r.Key("union"), "m").Val(),
		r.client.XLen(r.ctx, r.Key("stream")).Val(), wait.Receive(r.t, news.Channel()).Payload, wait.Receive(r.t, news.Channel()).Payload)
	if want := fmt.Sprintln(1<<60+1, 1.5, 1, "typed", "by name"); got != want {
		t.Errorf("got %swant %s", got, want)
	}
}
