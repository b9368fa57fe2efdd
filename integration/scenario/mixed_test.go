package scenario_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/wire"
)

const mixedPartitions = 8

// mixedStrategy is one way to divide partitions, as each client calls it.
type mixedStrategy struct {
	ours     consumer.Strategy
	java     string
	balancer kgo.GroupBalancer
	// shares is what three members get, in order, or empty if that is sticky.
	shares string
}

// mixedGroup has a member each of "onceward", "java" and "franz", which are also their client ids.
type mixedGroup struct {
	*groupScene
	mixedStrategy

	state sync.Mutex
	owned map[string]map[int]bool
	// readers says who has read each partition since the last exchange began.
	readers [mixedPartitions][]string
}

func (g *mixedGroup) own(member string, partition int, owns bool) {
	g.state.Lock()
	defer g.state.Unlock()
	if owns {
		g.owned[member][partition] = true
	} else {
		delete(g.owned[member], partition)
	}
}

func (g *mixedGroup) read(member string, m kafka.Message) {
	g.state.Lock()
	g.readers[m.Partition] = append(g.readers[m.Partition], member)
	g.state.Unlock()
	if err := g.record(m); err != nil {
		g.t.Errorf("%s read %q: %v", member, m.Value, err)
	}
}

func (g *mixedGroup) join(member string) (leave func()) {
	g.state.Lock()
	g.owned[member] = map[int]bool{}
	g.state.Unlock()
	return map[string]func(string) func(){"onceward": g.joinOurs, "java": g.joinJava, "franz": g.joinFranz}[member](member)
}

func (g *mixedGroup) joinOurs(member string) (leave func()) {
	set := func(owns bool) func([]consumer.Partition) {
		return func(partitions []consumer.Partition) {
			for _, p := range partitions {
				g.own(member, p.Number, owns)
			}
		}
	}
	c := g.run(consumer.Config{
		Dialer: &kafka.Dialer{ClientID: member}, Strategies: []consumer.Strategy{g.ours},
		OnAssigned: set(true), OnRevoked: set(false), OnLost: set(false),
	}, func(_ context.Context, m *consumer.Message) error {
		g.read(member, m.Message)
		return nil
	})
	return func() { g.must(c.Close()) }
}

func (g *mixedGroup) joinJava(member string) (leave func()) {
	return kafkatest.JavaMember{
		Group: g.group, Topic: g.topic, Assignor: g.java, Settings: []string{"client.id=" + member},
		Owns: func(partitions []int) {
			g.state.Lock()
			defer g.state.Unlock()
			clear(g.owned[member])
			for _, p := range partitions {
				g.owned[member][p] = true
			}
		},
		Read: func(m kafka.Message) { g.read(member, m) },
	}.Join(g.t, g.Cluster)
}

func (g *mixedGroup) joinFranz(member string) (leave func()) {
	set := func(owns bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
			for _, p := range topics[g.topic] {
				g.own(member, int(p), owns)
			}
		}
	}
	client := g.franz(kgo.ClientID(member), kgo.ConsumerGroup(g.group), kgo.ConsumeTopics(g.topic),
		kgo.Balancers(g.balancer), kgo.HeartbeatInterval(100*time.Millisecond),
		kgo.AutoCommitInterval(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.OnPartitionsAssigned(set(true)), kgo.OnPartitionsRevoked(set(false)), kgo.OnPartitionsLost(set(false)))
	g.start(func() error {
		for {
			fetches := client.PollFetches(g.ctx)
			if fetches.IsClientClosed() || g.ctx.Err() != nil {
				return nil
			}
			if err := fetches.Err(); err != nil {
				return err
			}
			fetches.EachRecord(func(r *kgo.Record) {
				g.read(member, kafka.Message{Partition: int(r.Partition), Key: r.Key, Value: r.Value})
			})
		}
	})
	return client.Close
}

// awaitBalance returns each member's partitions, once all are owned once and in even shares.
func (g *mixedGroup) awaitBalance(members ...string) (shares map[string][]int) {
	g.t.Helper()
	g.until(fmt.Sprint(members, " have even shares"), func() bool {
		g.state.Lock()
		defer g.state.Unlock()
		shares = map[string][]int{}
		var all, sizes []int
		for _, member := range members {
			shares[member] = slices.Sorted(maps.Keys(g.owned[member]))
			all, sizes = append(all, shares[member]...), append(sizes, len(shares[member]))
		}
		slices.Sort(all)
		return len(all) == mixedPartitions && len(slices.Compact(all)) == mixedPartitions && slices.Max(sizes)-slices.Min(sizes) <= 1
	})
	return shares
}

// exchange sends to every partition, and expects each message once, at its partition's owner.
// All is committed on return, so a repeat after the next rebalance is a misread offset.
func (g *mixedGroup) exchange(shares map[string][]int) {
	g.t.Helper()
	g.state.Lock()
	clear(g.readers[:])
	g.state.Unlock()
	g.send(100, 100)
	g.until("all is read", func() bool { return g.applied() >= g.sent })
	g.wantEachOnce()
	g.state.Lock()
	defer g.state.Unlock()
	for member, share := range shares {
		for _, partition := range share {
			if readers := slices.Compact(g.readers[partition]); !slices.Equal(readers, []string{member}) {
				g.t.Errorf("%s owns partition %d, which was read by %v", member, partition, readers)
			}
		}
	}
}

// leader joins the group for a moment, as only members are told who leads.
func (g *mixedGroup) leader() (memberID string) {
	g.t.Helper()
	conn, err := wire.Dial(g.ctx, &kafka.Dialer{ClientID: "probe"}, g.Addrs()[g.Coordinator(g.t, g.group)-1])
	g.must(err)
	defer conn.Close()
	req := &kmsg.JoinGroupRequest{
		Group: g.group, SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 30_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{
			Name: g.balancer.ProtocolName(), Metadata: g.balancer.JoinGroupMetadata([]string{g.topic}, nil, -1),
		}},
	}
	resp, err := req.RequestWith(g.ctx, conn)
	if err == nil && errors.Is(wire.Error(resp.ErrorCode), kafka.MemberIDRequired) {
		req.MemberID = resp.MemberID
		resp, err = req.RequestWith(g.ctx, conn)
	}
	g.must(err)
	g.must(wire.Error(resp.ErrorCode))
	_, err = (&kmsg.LeaveGroupRequest{
		Group: g.group, MemberID: resp.MemberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: resp.MemberID}},
	}).RequestWith(g.ctx, conn)
	g.must(err)
	return resp.LeaderID
}

// play has the first member lead, the other two join it, and the last leave again.
func (g *mixedGroup) play(members []string) {
	g.join(members[0])
	g.exchange(g.awaitBalance(members[0]))

	g.join(members[1])
	leave := g.join(members[2])
	three := g.awaitBalance(members...)
	if got := fmt.Sprint(slices.SortedFunc(maps.Values(three), slices.Compare)); g.shares != "" && got != g.shares {
		g.t.Errorf("the shares are %v, want %s", three, g.shares)
	}
	g.exchange(three)

	leave()
	two := g.awaitBalance(members[:2]...)
	for member, share := range two {
		// An eager member of franz-go does not tell the leader what it had.
		sticky := g.shares == "" && (member != "franz" || g.balancer.IsCooperative())
		if sticky && slices.ContainsFunc(three[member], func(p int) bool { return !slices.Contains(share, p) }) {
			g.t.Errorf("%s went from %v to %v, which is not sticky", member, three[member], share)
		}
	}
	g.exchange(two)

	if leader := g.leader(); !strings.HasPrefix(leader, members[0]) {
		g.t.Errorf("the leader is %s, not the member of %s", leader, members[0])
	}
}

func TestOurMembersShareAGroupWithJavaAndFranzGo(t *testing.T) {
	for _, strategy := range []mixedStrategy{
		{consumer.RangeStrategy, kafkatest.JavaRange, kgo.RangeBalancer(), "[[0 1 2] [3 4 5] [6 7]]"},
		{consumer.RoundRobin, kafkatest.JavaRoundRobin, kgo.RoundRobinBalancer(), "[[0 3 6] [1 4 7] [2 5]]"},
		{consumer.Sticky, kafkatest.JavaSticky, kgo.StickyBalancer(), ""},
		{consumer.CooperativeSticky, kafkatest.JavaCooperativeSticky, kgo.CooperativeStickyBalancer(), ""},
	} {
		for _, members := range [][]string{{"onceward", "java", "franz"}, {"java", "franz", "onceward"}, {"franz", "onceward", "java"}} {
			t.Run(strategy.balancer.ProtocolName()+" led by "+members[0], func(t *testing.T) {
				eachGroupScene(t, mixedPartitions, func(_ *testing.T, s *groupScene) {
					g := &mixedGroup{groupScene: s, mixedStrategy: strategy, owned: map[string]map[int]bool{}}
					g.play(members)
				})
			})
		}
	}
}
