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

func TestTransformIsExactlyOnceThroughAnAbortACrashAndARebalance(t *testing.T) {
	eachGroupScene(t, 3, func(t *testing.T, s *groupScene) {
		out, id := s.Topic(t, 2), s.Name(t)
		var calls atomic.Int64
		forward := func(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
			calls.Add(1)
			return tx.SendAsync(ctx, kafka.Message{Topic: out, Key: m.Key, Value: m.Value}, nil)
		}
		transform := func(id string, dialer *kafka.Dialer, f func(context.Context, *producer.Tx, *consumer.Message) error) *consumer.Consumer {
			p := s.newProducer(producer.Config{TransactionalID: id, Dialer: dialer, CloseTimeout: 1})
			c := s.member(consumer.Config{Dialer: dialer, SessionTimeout: leastSession})
			s.start(func() error { return c.Transform(s.ctx, p, f) })
			return c
		}

		var line lifeline
		var failed atomic.Bool
		crashed := make(chan struct{})
		transform(id, line.dialer(), func(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
			switch {
			case m.ID() == "50" && !failed.Swap(true):
				return errors.Join(forward(ctx, tx, m), errors.New("declined"))
			case m.ID() == "150":
				if err := tx.Send(ctx, kafka.Message{Topic: out, Key: m.Key, Value: m.Value}); err != nil {
					return err
				}
				line.setDown(true)
				close(crashed)
				s.await(nil)
				return consumer.RetryAfter(0, nil)
			}
			return forward(ctx, tx, m)
		})
		s.send(100, 10)
		s.awaitNoLag()
		s.send(100, 10)
		s.await(crashed)

		transform(id, nil, forward)
		s.awaitNoLag()
		other := transform(s.Name(t), nil, forward)
		s.until("a second member has committed", func() bool {
			s.send(20, 10)
			owned := other.Health().Partitions
			return len(owned) > 0 && owned[0].Committed > 0
		})
		s.send(100, 10)
		s.awaitNoLag()

		s.until("the last markers are written", func() bool { return len(s.scan(out)) >= s.sent })
		for _, m := range s.scan(out) {
			s.must(s.record(m.Message))
		}
		if s.wantEachOnce(); !failed.Load() || int(calls.Load()) <= s.sent {
			t.Errorf("%d calls for %d messages: nothing was aborted", calls.Load(), s.sent)
		}
	})
}
