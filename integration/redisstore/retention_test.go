package redisstore_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
)

// pruneUntil returns once n ids have been deleted.
func (r *rig) pruneUntil(n int) {
	r.t.Helper()
	wait.Until(r.t, "ids to be pruned", func() bool {
		deleted, err := r.Prune(r.ctx)
		r.must(err)
		n -= deleted
		return n <= 0
	})
}

func sentAt(id string, at time.Time) *consumer.Message {
	m := message(id)
	m.Time = at
	return m
}

func TestRequestWithATimeIsRefusedOnceItsIDMayBeGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	dated := request("7")
	dated.Time = time.Now().Add(-time.Hour)
	_, err := r.Do(r.ctx, dated, r.push("first"))
	r.must(err)
	r.config.Retention = time.Millisecond
	pruner := *r
	pruner.Guard = r.open(r.client)
	pruner.pruneUntil(1)

	for _, dated.Time = range []time.Time{dated.Time, time.Unix(0, 0)} {
		_, err = r.Do(r.ctx, dated, r.never)
		r.wantError(err, dedup.ErrExpired)
	}
	dated.ID, dated.Time = "8", time.Now()
	_, err = r.Do(r.ctx, dated, r.push("new"))
	r.must(err)
	r.wantEffects("first", "new")
}

func TestPruningSparesWhatIsStillNeeded(t *testing.T) {
	t.Parallel()
	client := redistest.Private(t).Client
	// As a pattern, this tag would match the neighbour's keys too.
	r := newRigOn(t, client, redisdedup.Config{Name: "mailer", HashTag: "*", Retention: time.Millisecond})
	neighbour := newRigOn(t, client, redisdedup.Config{Name: "mailer", HashTag: "other"})
	r.must(handle(r.ctx, neighbour.Guard, message("7"), neighbour.push("7")))
	r.must(handle(r.ctx, r.Guard, sentAt("future", time.Now().Add(time.Hour)), r.push("future")))
	r.wantError(handle(r.ctx, r.Guard, message("partial"), r.wrongType), redisdedup.ErrPartlyApplied)
	running := r.pause(r.Guard, "running", r.push("running"))
	r.must(handle(r.ctx, r.Guard, message("due"), r.push("due")))
	r.pruneUntil(1)

	if deleted, err := neighbour.Prune(r.ctx); deleted != 0 || err != nil {
		t.Errorf("a store without retention deleted %d ids: %v", deleted, err)
	}
	neighbour.wantState("7", dedup.ClaimApplied)
	r.wantState("future", dedup.ClaimApplied)
	r.wantState("partial", dedup.ClaimParked)
	_, err := r.Do(r.ctx, dedup.Request{Scope: topic, ID: "running"}, r.never)
	r.wantError(err, dedup.ErrConflict)
	r.must(running.finish())
}

func TestThreeInstancesPruneALargeStoreUnderLoad(t *testing.T) {
	t.Parallel()
	const old, workers = 3000, 30
	server := redistest.Private(t)
	r := newRigOn(t, server.Client, redisdedup.Config{Retention: time.Millisecond})
	load := func(prefix string, at time.Time) error {
		var group errgroup.Group
		group.SetLimit(workers)
		for i := range old {
			group.Go(func() error { return handle(r.ctx, r.Guard, sentAt(prefix+strconv.Itoa(i), at), r.push("")) })
		}
		return group.Wait()
	}
	r.must(load("old", time.Now()))
	r.must(server.Client.ConfigSet(r.ctx, "slowlog-log-slower-than", "0").Err())
	r.must(server.Client.ConfigSet(r.ctx, "slowlog-max-len", "1000000").Err())

	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var instances errgroup.Group
	for range 3 {
		handler := r.open(r.client).Handler(nil)
		instances.Go(func() error { return handler.Maintain(ctx, []string{topic}) })
	}
	r.must(load("new", time.Now().Add(time.Hour)))
	wait.Until(r.t, "the old ids to go", func() bool { return len(server.Client.Keys(r.ctx, "*:old*").Val()) == 0 })
	stop()
	r.must(instances.Wait())

	if effects, kept := len(r.effects()), len(server.Client.Keys(r.ctx, "*:new*").Val()); effects != 2*old || kept != old {
		t.Errorf("%d effects and %d new ids; want %d and %d", effects, kept, 2*old, old)
	}
	// The log lists a script after the commands that it ran.
	log, err := server.Client.SlowLogGet(r.ctx, -1).Result()
	r.must(err)
	deleted, step := 0, 0
	for _, entry := range log {
		if entry.Args[0] != "UNLINK" && entry.Args[0] != "evalsha" {
			continue
		}
		if step++; entry.Args[0] == "evalsha" {
			step = 0
		} else if deleted++; step > 256 {
			t.Fatalf("one step deleted over 256 ids")
		}
	}
	if deleted != old {
		t.Errorf("%d ids were deleted; want %d", deleted, old)
	}
}
