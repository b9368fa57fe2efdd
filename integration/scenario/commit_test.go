package scenario_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

func TestFailedMessageIsRetriedAndTheOffsetWaitsForIt(t *testing.T) {
	eachGroupScene(t, 1, func(_ *testing.T, s *groupScene) {
		s.send(3, 3)
		retried, release := make(chan struct{}), make(chan struct{})
		c := s.run(consumer.Config{}, func(ctx context.Context, m *consumer.Message) error {
			if m.Offset == 1 {
				if m.Attempt() == 1 {
					return errors.New("declined")
				}
				close(retried)
				s.await(release)
			}
			return s.apply(ctx, m)
		})
		s.await(retried)
		s.until("the others are done", func() bool { return s.applied() == 2 && c.Health().Partitions[0].Committed > 0 })
		s.wantOffset(1)
		close(release)
		s.wantEachOnce()
	})
}

func TestMessagesFinishedPastAHeldOneAreNotRepeatedAfterACrash(t *testing.T) {
	eachGroupScene(t, 1, func(_ *testing.T, s *groupScene) {
		s.send(10, 10)
		var line lifeline
		first := s.member(consumer.Config{Dialer: line.dialer(), SessionTimeout: leastSession})
		for _, m := range s.fetch(first, 10) {
			if m.Offset != 3 {
				s.must(errors.Join(s.record(m.Message), first.Commit(s.ctx, m)))
			}
		}
		line.setDown(true)
		s.wantOffset(3)
		s.run(consumer.Config{}, s.apply)
		s.wantEachOnce()
	})
}

func TestCommitOfAMemberThatWasReplacedIsRefused(t *testing.T) {
	eachGroupScene(t, 1, func(t *testing.T, s *groupScene) {
		s.send(10, 1)
		var line lifeline
		a := s.member(consumer.Config{Dialer: line.dialer(), SessionTimeout: leastSession})
		m := s.fetch(a, 2)
		s.must(a.Commit(s.ctx, m[0]))
		line.setDown(true)
		b := s.member(consumer.Config{})
		s.must(b.Commit(s.ctx, s.fetch(b, 9)...))
		line.setDown(false)
		if err := a.Commit(s.ctx, m[1]); !errors.Is(err, consumer.ErrRevoked) {
			t.Errorf("the stale commit returned %v, want ErrRevoked", err)
		}
		s.wantOffset(10)
	})
}

func TestRebalancesOnAQuietPartitionNeverMoveTheOffsetPastTheLogEnd(t *testing.T) {
	eachGroupScene(t, 1, func(t *testing.T, s *groupScene) {
		s.send(5, 5)
		s.setOffset(5, "AQAAAYzZ, from another client")
		for range 20 {
			assigned := make(chan struct{})
			c := s.run(consumer.Config{OnAssigned: func([]consumer.Partition) { close(assigned) }}, s.apply)
			s.await(assigned)
			s.must(c.Close())
			s.wantOffset(5)
		}
		s.send(1, 1)
		if m := s.fetch(s.member(consumer.Config{}), 1)[0]; m.Offset != 5 || s.applied() > 0 {
			t.Errorf("went on at offset %d after %d effects, want 5 after none", m.Offset, s.applied())
		}
	})
}

func TestOffsetStaysWhileTheDeadLetterTopicRefusesWrites(t *testing.T) {
	eachGroupScene(t, 1, func(t *testing.T, s *groupScene) {
		dead := s.Topic(t, 1, "cleanup.policy=compact") // which refuses a message without a key
		s.send(1, 1)
		s.must(s.producer.Send(s.ctx, producer.WithID(kafka.Message{Topic: s.topic}, "bad")))
		s.send(1, 1)
		var givenUp atomic.Int64
		c := s.run(consumer.Config{DeadLetterTopic: dead}, func(ctx context.Context, m *consumer.Message) error {
			if m.Offset == 1 {
				givenUp.Add(1)
				return consumer.Permanent(errors.New("no such customer"))
			}
			return s.apply(ctx, m)
		})
		s.until("the dead letter is refused again and again", func() bool {
			return s.log.Count("could not be parked yet") >= 3 && c.Health().Partitions[0].Committed > 0
		})
		s.wantOffset(1)

		s.DeleteTopic(t, dead)
		s.CreateTopic(t, dead, 1)
		s.awaitNoLag()
		letters := s.scan(dead)
		if len(letters) != 1 || letters[0].ID() != "bad" || letters[0].FirstTopic() != s.topic || givenUp.Load() != 1 || s.applied() != 2 {
			t.Errorf("%d effects, %d refusals, and dead letters %+v", s.applied(), givenUp.Load(), letters)
		}
	})
}
