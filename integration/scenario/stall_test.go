package scenario_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/producer"
)

func TestMessagesSlowerThanTheSessionCauseNoRebalance(t *testing.T) {
	eachGroupScene(t, 1, func(t *testing.T, s *groupScene) {
		s.send(2, 2)
		s.run(consumer.Config{SessionTimeout: leastSession}, func(ctx context.Context, m *consumer.Message) error {
			time.Sleep(leastSession * 5 / 4)
			return s.apply(ctx, m)
		})
		s.wantEachOnce()
		if n := s.log.Count("joined the group"); n != 1 {
			t.Errorf("%d generations, want 1", n)
		}
	})
}

func TestCoordinatorRestartsBetweenEffectAndCommit(t *testing.T) {
	t.Parallel()
	kafkatest.EachPrivate(t, func(t *testing.T, c kafkatest.Killable) {
		s := newGroupScene(t, c, 1)
		s.send(3, 1)
		applied, killed := make(chan struct{}), make(chan struct{})
		first := sync.OnceFunc(func() { close(applied) })
		s.run(consumer.Config{}, func(ctx context.Context, m *consumer.Message) error {
			defer s.await(killed)
			defer first()
			return s.apply(ctx, m)
		})
		s.await(applied)
		coordinator := c.Coordinator(t, s.group)
		if offsets := c.Committed(t, s.group, s.topic); len(offsets) > 0 {
			t.Fatalf("offsets %v were committed before the fault", offsets)
		}
		c.Kill(t, coordinator)
		close(killed)
		c.Restart(t, coordinator)
		s.send(3, 1)
		s.awaitNoLag()
		if repeats := s.repeats(); repeats > 0 && s.log.Count("went on without") == 0 {
			t.Errorf("%d effects were repeated, though the member kept its partition", repeats)
		}
	})
}

func TestTopicCreatedLaterAndPartitionsAddedLaterAreRead(t *testing.T) {
	eachGroupScene(t, 0, func(t *testing.T, s *groupScene) {
		c := s.run(consumer.Config{}, s.apply)
		s.until("the consumer waits", func() bool { return s.log.Count("waiting for topics") > 0 })
		s.CreateTopic(t, s.topic, 1)
		s.send(20, 20)
		s.wantEachOnce()

		s.AddPartitions(t, s.topic, 3)
		s.producer = s.newProducer(producer.Config{})
		s.send(60, 20)
		s.wantEachOnce()
		if offsets, owned := s.Committed(t, s.group, s.topic), c.Health().Partitions; len(offsets) != 3 || len(owned) != 3 {
			t.Errorf("the member owns %+v, and the group has offsets %v", owned, offsets)
		}
	})
}

func TestStaticMembersRestartWithoutARebalance(t *testing.T) {
	eachGroupScene(t, 2, func(t *testing.T, s *groupScene) {
		members := map[string]*consumer.Consumer{}
		join := func(id string, partitions int) {
			members[id] = s.run(consumer.Config{InstanceID: id}, s.apply)
			s.until(id+" has its share", func() bool { return len(members[id].Health().Partitions) == partitions })
		}
		join("leader", 2)
		join("follower", 1)
		s.until("the leader has joined as well", func() bool { return s.log.Count("generation=3 ") == 2 })
		for _, id := range []string{"follower", "leader"} {
			s.send(32, 32)
			s.must(members[id].Close())
			join(id, 1)
		}
		s.send(32, 32)
		if s.wantEachOnce(); s.log.Count("generation=3 ") != 4 || s.log.Count("generation=4 ") > 0 {
			t.Error("a restart began a new generation")
		}
	})
}
