package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
)

// lively members hear of a rebalance soon, and yet are not expelled on a busy machine.
const lively = 2 * time.Second

func TestRollingRestartRepeatsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, 6)
	var l ledger
	slow := consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		time.Sleep(time.Duration(1+m.Offset%3) * time.Millisecond) // so that messages finish out of order
		return l.apply(ctx, m)
	})
	var members []*consumer.Consumer
	for range 5 {
		r.send(keys(600, 40)...)
		c := r.consumer(consumer.Config{SessionTimeout: lively, Workers: 3})
		members = append(members, c)
		var worked atomic.Bool
		r.run(c, consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
			worked.Store(true)
			return slow(ctx, m)
		}))
		r.until("the new member has work", func() bool {
			r.send(keys(40, 40)...)
			return worked.Load()
		})
		if len(members) > 2 {
			r.must(members[0].Close())
			members = members[1:]
		}
	}
	r.awaitNoLag()
	r.wantEachOnce(&l)
}

func TestHandlersSlowerThanTheSessionCauseNoRebalance(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	var tap tap
	var l ledger
	r.run(r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: shortSession}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		time.Sleep(shortSession * 3 / 2)
		return l.apply(ctx, m)
	}))
	r.awaitNoLag()
	r.wantEachOnce(&l)
	if n := tap.count(kmsg.SyncGroup); n != 1 {
		t.Errorf("%d generations, want 1", n)
	}
}

func TestEagerRebalanceWaitsForASlowHandlerAndCommitsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	var warnings atomic.Int64
	outlasted := make(chan struct{})
	tap := editing(func(resp *kmsg.HeartbeatResponse) {
		// Five heartbeats make a session.
		if resp.ErrorCode == int16(kafka.RebalanceInProgress) && warnings.Add(1) == 7 {
			close(outlasted)
		}
	})
	var l ledger
	started := make(chan struct{}, 2)
	eager := []consumer.Strategy{consumer.RangeStrategy}
	r.run(r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: shortSession, Strategies: eager}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		started <- struct{}{}
		return errors.Join(hold(ctx, outlasted), l.apply(ctx, m))
	}))
	receive(r, started, "the handler")
	r.run(r.consumer(consumer.Config{}), l.handler())
	r.awaitNoLag()
	r.wantEachOnce(&l)
	if n := r.logs.count("went on without"); n > 0 {
		t.Error("the slow member was expelled")
	}
}

func TestRebalanceRevokesOnlyWhatMoves(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.send(keys(20, 20)...)
	a := r.consumer(consumer.Config{SessionTimeout: lively, DrainTimeout: time.Millisecond})
	messages := r.fetch(a, 20)
	moved := r.fetch(r.consumer(consumer.Config{}), 1)[0].Partition
	kept := 0
	for _, m := range messages {
		err := a.Commit(r.ctx, m)
		if m.Partition != moved {
			kept++
			r.must(err)
		} else if !errors.Is(err, consumer.ErrRevoked) {
			t.Errorf("commit for the moved partition: %v, want ErrRevoked", err)
		}
	}
	r.wantCommitted(kept)
}

func TestRebalancesOnAQuietPartitionLeaveItsOffsetAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(5, 5)...)
	r.setOffset(5, "onceward1:bm90IG91cnM, or another client's")
	var l ledger
	for generation := 1; generation <= 20; generation++ {
		c := r.consumer(consumer.Config{})
		r.run(c, l.handler())
		r.awaitLog(generation, joined)
		r.must(c.Close())
		r.wantCommitted(5)
	}
	r.send("a")
	if m := r.fetch(r.consumer(consumer.Config{}), 1)[0]; m.Offset != 5 || l.len() > 0 {
		t.Errorf("went on at offset %d after %d effects, want 5 after none", m.Offset, l.len())
	}
}

func TestTopicCreatedAfterTheConsumerStartsIsPickedUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	var l ledger
	r.run(r.consumer(consumer.Config{}), l.handler())
	r.awaitLog(1, "waiting for topics", topic)
	r.must(r.CreateTopic(r.ctx, topic, 3))
	r.send(keys(30, 30)...)
	r.awaitNoLag()
	r.wantEachOnce(&l)
}

func TestPartitionThatAppearsLaterIsPickedUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.send(keys(30, 30)...)
	var added atomic.Bool
	tap := editing(func(resp *kmsg.MetadataResponse) {
		for i, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.Partition == 0 && !added.Load() {
					resp.Topics[i].Partitions = []kmsg.MetadataResponseTopicPartition{p}
				}
			}
		}
	})
	var l ledger
	r.run(r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: lively}), l.handler())
	r.awaitLog(1, joined, "[{Topic:orders Number:0}]")
	added.Store(true)
	r.awaitNoLag()
	r.wantEachOnce(&l)
}

func TestSharesAGroupWithKafkaGo(t *testing.T) {
	t.Parallel()
	for _, weLead := range []bool{true, false} {
		t.Run(fmt.Sprint("weLead=", weLead), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 2)
			ours := func() { r.run(r.consumer(consumer.Config{SessionTimeout: lively}), new(ledger).handler()) }
			if weLead {
				ours()
				r.awaitLog(1, joined)
			}
			theirs, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
				ID: group, Brokers: r.Addrs(), Topics: []string{topic},
				HeartbeatInterval: 50 * time.Millisecond, JoinGroupBackoff: 50 * time.Millisecond,
			})
			r.must(err)
			defer func() { r.must(theirs.Close()) }()
			var share []kafka.PartitionAssignment
			for started := weLead; len(share) != 1; {
				generation, err := theirs.Next(r.ctx)
				if r.must(r.ctx.Err()); err != nil {
					continue // kafka-go reports each failed join, and tries again
				}
				if share = generation.Assignments[topic]; !started {
					started = true
					ours()
				}
			}
			r.awaitLog(1, joined, fmt.Sprintf("[{Topic:orders Number:%d}]", 1-share[0].ID))
		})
	}
}

func TestRefusalThatNoRetryCuresIsReturned(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	tap := editing(func(resp *kmsg.JoinGroupResponse) { resp.ErrorCode = int16(kafka.GroupAuthorizationFailed) })
	err := r.run(r.consumer(consumer.Config{Dialer: tap.dialer()}), new(ledger).handler()).result()
	if !errors.Is(err, kafka.GroupAuthorizationFailed) {
		t.Errorf("Run returned %v", err)
	}
}

func TestPartitionThatAnotherMemberMovedOnStartsAfresh(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(5, 1)...)
	var away atomic.Bool
	tap := editing(func(resp *kmsg.OffsetFetchResponse) {
		if away.Load() {
			resp.Topics[0].Partitions[0].Offset = 4
		}
	})
	c := r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: lively, DrainTimeout: time.Millisecond})
	stale := r.fetch(c, 1)
	away.Store(true)
	r.run(r.consumer(consumer.Config{Topics: []string{"other"}}), new(ledger).handler())
	r.awaitLog(2, joined, "Topic:orders")
	if err := c.Commit(r.ctx, stale...); !errors.Is(err, consumer.ErrRevoked) {
		t.Errorf("a commit that would move the offset back returned %v, want ErrRevoked", err)
	}
	if m := r.fetch(c, 1)[0]; m.Offset != 4 {
		t.Errorf("went on at offset %d, want 4", m.Offset)
	}
}

func TestCallerGatheringABatchDoesNotHoldUpARebalance(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	c := r.consumer(consumer.Config{SessionTimeout: lively, DrainTimeout: time.Hour})
	batch := r.fetch(c, 1)
	next := make(chan *consumer.Message, 1)
	go func() {
		m, _ := c.Fetch(r.ctx) // Commit refuses the nil that an error leaves
		next <- m
	}()
	r.run(r.consumer(consumer.Config{Topics: []string{"other"}}), new(ledger).handler())
	r.awaitLog(2, joined, "Topic:orders")
	r.send("a")
	r.must(c.Commit(r.ctx, append(batch, receive(r, next, "the second message"))...))
	r.wantCommitted(2)
}
