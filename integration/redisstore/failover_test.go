package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
)

// throughFault has pairs of rivals send the same ids until each is acknowledged,
// strikes when a third of them are, and checks that each took effect once.
func (r *rig) throughFault(strike func()) {
	r.t.Helper()
	const pairs, each = 8, 60
	var (
		workers      errgroup.Group
		acknowledged atomic.Int64
		want         []string
	)
	due, struck := make(chan struct{}), make(chan struct{})
	guards := []*redisdedup.Guard{r.Guard, r.open(r.client)}
	for pair := range pairs {
		for n := range each {
			want = append(want, fmt.Sprint(pair, "-", n))
		}
		ids := want[len(want)-each:]
		for _, guard := range guards {
			workers.Go(func() error {
				for n, id := range ids {
					if n == each*2/3 {
						<-struck
					}
					if err := r.insist(guard, id); err != nil {
						return err
					}
					if acknowledged.Add(1) == 2*pairs*each/3 {
						close(due)
					}
				}
				return nil
			})
		}
	}
	wait.Receive(r.t, due)
	strike()
	close(struck)
	r.must(workers.Wait())
	if got := r.effects(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Errorf("%d ids had %d effects: %q", len(want), len(got), got)
	}
}

// insist sends a request again for as long as Do's errors say to.
func (r *rig) insist(guard *redisdedup.Guard, id string) error {
	for {
		_, err := guard.Do(r.ctx, request(id), r.push(id))
		if !errors.Is(err, dedup.ErrUnavailable) || r.ctx.Err() != nil {
			return err
		}
	}
}

func TestSentinelFailoverLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := redistest.NewSentinel(t)
	r := newRigOn(t, s.Client(t), redisdedup.Config{})
	r.throughFault(func() {
		s.Master.Kill()
		s.AwaitPromotion(t)
	})
	if !r.logs.Has("restarted or changed") {
		t.Error("the failover was not noticed")
	}
}

func TestClusterFailoverLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	_, home := c.Home(t, "{mailer}")
	replica := c.AddReplica(t, c.Masters[home])
	r := newRigOn(t, c.Client(t), redisdedup.Config{Name: "mailer"})
	r.throughFault(func() {
		c.Masters[home].Kill()
		wait.Until(r.t, "the replica's promotion", func() bool {
			return strings.Contains(replica.Client.Info(r.ctx, "replication").Val(), "role:master")
		})
	})
}

// lagging returns a master whose link to its replica can be held.
func lagging(t *testing.T) (master, replica *redistest.Server, link *faultproxy.Proxy) {
	master = redistest.Private(t)
	link = faultproxy.New(t, master.Addr())
	return master, master.Replica(t, link.Addr()), link
}

func TestNothingIsAcknowledgedBeforeTheReplicaHasIt(t *testing.T) {
	t.Parallel()
	master, _, link := lagging(t)
	r := newRigOn(t, master.Client, redisdedup.Config{LeaseTime: longLease})
	r.must(handle(r.ctx, r.Guard, message("warm-up"), r.push("warm-up")))
	rival := r.open(redistest.Open(t, master.Options()))
	first := r.pause(r.Guard, "7", r.push("7"))

	silence := link.Arm("ACK", faultproxy.Hold)
	wait.Receive(r.t, silence.Happened())
	close(first.resume)
	wait.Until(r.t, "the marker to reach the master", func() bool { return len(r.effects()) == 2 })
	// A duplicate must wait as well: once it is committed, nothing would bring the message back.
	duplicate := start(func() error {
		_, err := rival.Do(r.ctx, request("7"), r.never)
		return err
	})
	wait.Until(r.t, "both to wait for the replica", func() bool {
		return len(first.result)+len(duplicate) > 0 || strings.Contains(master.Client.Info(r.ctx, "clients").Val(), "blocked_clients:2")
	})
	select {
	case err := <-first.result:
		t.Fatalf("the first call returned %v while the replica was silent", err)
	case err := <-duplicate:
		t.Fatalf("the duplicate returned %v while the replica was silent", err)
	default:
	}
	silence.Release()
	r.must(errors.Join(wait.Receive(r.t, first.result), wait.Receive(r.t, duplicate)))
	r.wantEffects("warm-up", "7")
}

// Since Redis 7.2, WAIT on a connection that has written nothing returns at once.
// Earlier versions wait even so, and there the count of changes shows whether it wrote.
func TestMarkerThatIsSentAgainStillWaitsForTheReplica(t *testing.T) {
	t.Parallel()
	master, _, link := lagging(t)
	r := newRigOn(t, master.Client, redisdedup.Config{LeaseTime: longLease})
	guard, proxy := r.behindProxy(master.Options())
	call := r.pause(guard, "7", r.push("the effect"))
	silence := link.Arm("ACK", faultproxy.Hold)
	wait.Receive(r.t, silence.Happened())
	proxy.Arm("the effect", faultproxy.CutAfter)
	again := proxy.Arm("the effect", faultproxy.Hold)
	close(call.resume)
	wait.Receive(r.t, again.Happened())

	blocked := func() string { return master.Client.InfoMap(r.ctx, "clients").Item("Clients", "blocked_clients") }
	wait.Until(r.t, "the first connection to end", func() bool { return blocked() == "0" })
	changes := func() string {
		return master.Client.InfoMap(r.ctx, "persistence").Item("Persistence", "rdb_changes_since_last_save")
	}
	before := changes()
	again.Release()
	wait.Until(r.t, "the second try to run", func() bool { return len(call.result) > 0 || blocked() == "1" })
	if len(call.result) > 0 || changes() == before {
		t.Fatal("the second try vouches for a marker that the replica may lack")
	}
	silence.Release()
	r.must(wait.Receive(r.t, call.result))
	r.wantEffects("the effect")
}

// This is the cost that the manual states, and the setting that it names against it.
func TestMasterWithoutItsReplicaCanLoseMarkersUnlessToldToStop(t *testing.T) {
	t.Parallel()
	master, replica, link := lagging(t)
	r := newRigOn(t, master.Client, redisdedup.Config{LeaseTime: shortLease})
	link.Down()
	wait.Until(r.t, "the master to miss its replica", func() bool {
		return strings.Contains(master.Client.Info(r.ctx, "replication").Val(), "connected_slaves:0")
	})
	var tokens []int64
	note := func(_ context.Context, lease *redisdedup.Lease) ([]byte, error) {
		tokens = append(tokens, lease.Token())
		return nil, nil
	}
	r.must(handle(r.ctx, r.open(master.Client), message("7"), note))

	r.must(master.Client.ConfigSet(r.ctx, "min-replicas-to-write", "1").Err())
	r.wantError(handle(r.ctx, r.Guard, message("8"), r.never), dedup.ErrUnavailable)

	master.Kill()
	r.must(replica.Client.Do(r.ctx, "replicaof", "no", "one").Err())
	r.must(handle(r.ctx, r.open(replica.Client), message("7"), note))
	if len(tokens) != 2 || tokens[1] <= tokens[0] {
		t.Errorf("the tokens are %v; want a repeat, with a higher one", tokens)
	}
}

func TestPromotedMasterIsCheckedBeforeItIsUsed(t *testing.T) {
	t.Parallel()
	s := redistest.NewSentinel(t)
	r := newRigOn(t, s.Client(t), redisdedup.Config{})
	r.must(s.Replica.Client.ConfigSet(r.ctx, "maxmemory-policy", "allkeys-lru").Err())
	s.Master.Kill()
	s.AwaitPromotion(t)
	wait.Until(r.t, "the new master to be refused", func() bool {
		return errors.Is(handle(r.ctx, r.Guard, message("7"), r.never), redisdedup.ErrUnsafeServer)
	})
	r.must(s.Replica.Client.ConfigSet(r.ctx, "maxmemory-policy", "noeviction").Err())
	r.must(r.insist(r.Guard, "7"))
	r.wantEffects("7")
}
