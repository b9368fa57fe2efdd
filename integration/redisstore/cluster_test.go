package redisstore_test

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/redistest"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *redistest.Cluster)
	}{
		{"command in another slot is refused before anything is written", otherSlotIsRefused},
		{"stores with one hash tag share keys and not ids", storesShareATag},
		{"every master is checked", everyMasterIsChecked},
		{"moving the slot loses and repeats nothing", slotMoves},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, c) })
	}
}

func otherSlotIsRefused(t *testing.T, c *redistest.Cluster) {
	r := newRigOn(t, c.Client(t), redisdedup.Config{Name: "slots"})
	for _, key := range []string{"untagged", "{other}:count", "{}{slots}", "{other}{slots}", "{{slots}}"} {
		_, err := r.Do(r.ctx, request("7"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
			lease.Queue().RPush(ctx, r.Key("effects"), "refused")
			lease.Queue().MSet(ctx, r.Key("fine"), 1, key, 2)
			return nil, nil
		})
		r.wantError(err, redisdedup.ErrCommandRefused)
		if !consumer.IsPermanent(err) || !strings.Contains(err.Error(), key) || !strings.Contains(err.Error(), "hash tag {slots}") {
			t.Errorf("got %v; want a permanent error that names %q and the tag", err, key)
		}
	}
	r.wantState("7", dedup.Unclaimed)
	r.must(handle(r.ctx, r.Guard, message("7"), r.push("mended")))
	r.wantEffects("mended")
}

func storesShareATag(t *testing.T, c *redistest.Cluster) {
	billing := newRigOn(t, c.Client(t), redisdedup.Config{Name: "billing", HashTag: "accounts"})
	refunds := newRigOn(t, c.Client(t), redisdedup.Config{Name: "{refunds}", HashTag: "accounts"})
	for _, r := range []*rig{billing, refunds, billing, refunds} {
		r.must(handle(r.ctx, r.Guard, message("7"), r.push(r.config.Name)))
	}
	billing.wantEffects("billing", "{refunds}")
}

func everyMasterIsChecked(t *testing.T, c *redistest.Cluster) {
	for _, master := range c.Masters {
		set := func(policy string) {
			if err := master.Client.ConfigSet(t.Context(), "maxmemory-policy", policy).Err(); err != nil {
				t.Fatal(err)
			}
		}
		set("allkeys-lfu")
		wantRefusal(t, c.Client(t), redisdedup.Config{Name: "checked"}, master.Addr(), "maxmemory-policy is allkeys-lfu")
		set("noeviction")
	}
}

func slotMoves(t *testing.T, c *redistest.Cluster) {
	r := newRigOn(t, c.Client(t), redisdedup.Config{Name: "moving"})
	slot, home := c.Home(t, r.Key(""))
	from, to := c.Masters[home], c.Masters[(home+1)%len(c.Masters)]
	host, port, err := net.SplitHostPort(to.Addr())
	r.must(err)
	setSlot := func(on *redistest.Server, how string, node *redistest.Server) {
		r.must(on.Client.Do(r.ctx, "cluster", "setslot", slot, how, node.NodeID(t)).Err())
	}
	r.throughFault(func() {
		setSlot(to, "importing", from)
		setSlot(from, "migrating", to)
		for {
			keys, err := from.Client.ClusterGetKeysInSlot(r.ctx, slot, 1).Result()
			if r.must(err); len(keys) == 0 {
				break
			}
			r.must(from.Client.Do(r.ctx, "migrate", host, port, keys[0], 0, 10_000, "auth", to.Options().Password).Err())
		}
		setSlot(to, "node", to)
		setSlot(from, "node", to)
	})
	if to.Client.ClusterCountKeysInSlot(r.ctx, slot).Val() == 0 {
		t.Error("the slot did not move")
	}
}
