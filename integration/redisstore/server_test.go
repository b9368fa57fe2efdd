package redisstore_test

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
)

func wantRefusal(t *testing.T, client redis.UniversalClient, config redisdedup.Config, words ...string) {
	t.Helper()
	_, err := redisdedup.New(t.Context(), client, config)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("New returned %v; want a refusal with %q", err, word)
		}
	}
}

func TestUnsafeServerIsRefusedWithTheSettingsToChange(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]string{
		"CONFIG allowed":   nil,
		"CONFIG forbidden": {"--rename-command", "CONFIG", ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Private(t, append([]string{"--appendonly", "no", "--maxmemory-policy", "volatile-lru"}, options...)...)
			wantRefusal(t, server.Client, redisdedup.Config{Name: "mailer"},
				redisdedup.ErrUnsafeServer.Error(), server.Addr(), "maxmemory-policy is volatile-lru", "appendonly is no")
			wantRefusal(t, server.Client, redisdedup.Config{Name: "mailer", AssumeDurable: true}, "maxmemory-policy")
			if keys, err := server.Client.DBSize(t.Context()).Result(); keys != 0 || err != nil {
				t.Errorf("the refused server has %d keys: %v", keys, err)
			}
		})
	}
}

func TestServerThatNeverSyncsIsRefusedUnlessAskedFor(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t, "--appendfsync", "no")
	wantRefusal(t, server.Client, redisdedup.Config{Name: "mailer"}, "appendfsync is no")
	r := newRigOn(t, server.Client, redisdedup.Config{NoSync: true})
	r.must(handle(r.ctx, r.Guard, message("7"), r.push("7")))
	r.wantEffects("7")
}

func TestServerWithNoFileIsAcceptedOnlyIfVouchedFor(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, redistest.Private(t, "--appendonly", "no").Client, redisdedup.Config{AssumeDurable: true})
	r.must(handle(r.ctx, r.Guard, message("7"), r.push("7")))
	r.wantEffects("7")
}

func TestSyncWindowIsLogged(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, redistest.Private(t, "--appendfsync", "everysec").Client, redisdedup.Config{})
	if !r.logs.Has("appendfsync is everysec") {
		t.Error("nothing was logged")
	}
	if r := newRig(t, redisdedup.Config{}); r.logs.Has("appendfsync") {
		t.Error("a server that always syncs was warned of")
	}
}

func TestDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t)
	user := func(name string, rules ...any) *redis.Client {
		if err := server.Client.Do(t.Context(), append([]any{"acl", "setuser", name, "on", ">" + name}, rules...)...).Err(); err != nil {
			t.Fatal(err)
		}
		return redistest.Open(t, &redis.Options{Addr: server.Addr(), Username: name, Password: name})
	}
	wantRefusal(t, user("blind", "~*", "+@all", "-@dangerous"), redisdedup.Config{Name: "mailer"}, "+info")

	client := user("mailer", "~onceward:*", "~{mailer}:*", "+@all", "-@dangerous", "+info")
	r := newRigOn(t, client, redisdedup.Config{Name: "mailer"})
	if !r.logs.Has("appendfsync is not reported") {
		t.Error("nothing says that appendfsync could not be read")
	}
	_, err := r.Do(r.ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		lease.Queue().RPush(ctx, r.Key("effects"), "refused")
		lease.Queue().Incr(ctx, "out of reach")
		return nil, nil
	})
	r.wantError(err, redisdedup.ErrCommandRefused)
	r.must(handle(r.ctx, r.Guard, message("7"), r.push("7")))
	r.wantEffects("7")
}

func TestReplicaIsRefused(t *testing.T) {
	t.Parallel()
	master := redistest.Private(t)
	wantRefusal(t, master.Replica(t, master.Addr()).Client, redisdedup.Config{Name: "mailer"}, "it is a replica")
}

func TestUnknownFormatIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	r.must(r.client.HSet(r.ctx, "onceward:{"+r.config.Name+"}:store", "format", 2).Err())
	wantRefusal(t, r.client, r.config, "has format 2")
}

func TestMarkersAndLocksOutliveAKilledServer(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t)
	r := newRigOn(t, server.Client, redisdedup.Config{LeaseTime: longLease})
	r.must(handle(r.ctx, r.Guard, message("done"), r.push("done")))
	running := r.pause(r.Guard, "running", r.push("running"))
	server.Kill()
	close(running.resume)
	server.Restart()

	r.must(wait.Receive(r.t, running.result))
	r.must(handle(r.ctx, r.Guard, message("done"), r.never))
	r.wantEffects("done", "running")
	if !r.logs.Has("restarted") {
		t.Error("the restart was not noticed")
	}
}

func TestServerThatHasLostTheStoreGetsNoMessage(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t)
	r := newRigOn(t, server.Client, redisdedup.Config{})
	r.must(handle(r.ctx, r.Guard, message("7"), r.push("7")))
	r.must(server.Client.FlushAll(r.ctx).Err())
	r.wantError(handle(r.ctx, r.Guard, message("7"), r.never), redisdedup.ErrStoreLost, dedup.ErrUnavailable)
	// That another process has begun afresh makes the old ids no less lost.
	r.open(r.client)
	r.wantError(handle(r.ctx, r.Guard, message("7"), r.never), redisdedup.ErrStoreLost)
}

func TestFullServerTakesMarkersButNoNewMessage(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t)
	r := newRigOn(t, server.Client, redisdedup.Config{LeaseTime: shortLease})
	running := r.pause(r.Guard, "7", r.push("7"))
	r.must(server.Client.ConfigSet(r.ctx, "maxmemory", "1").Err())
	r.must(running.finish())
	err := handle(r.ctx, r.Guard, message("8"), r.never)
	if r.wantError(err, dedup.ErrUnavailable); !strings.Contains(err.Error(), "OOM") {
		t.Errorf("%v does not say that Redis is full", err)
	}
	r.wantEffects("7")
}

func TestNamesAndTagsOfAnyBytesStayApart(t *testing.T) {
	t.Parallel()
	client := redistest.Private(t).Client
	for _, config := range []redisdedup.Config{
		{Name: "a"}, {Name: "a}"}, {Name: "{a}"}, {Name: "}"}, {Name: "a%7D"}, {Name: "a:v1:id"}, {Name: "*"},
		{Name: "b", HashTag: "a"}, {Name: "a", HashTag: "b"}, {Name: "a", HashTag: "*"},
	} {
		r := newRigOn(t, client, config)
		if result, err := r.Do(r.ctx, request("7"), r.push("")); err != nil || result.Duplicate {
			t.Errorf("%q under %q: %+v, %v; want a fresh id", config.Name, config.HashTag, result, err)
		}
	}
}
