package scenario_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

func TestDeletedRecordsAreNamedAndSkippedOnlyOnRequest(t *testing.T) {
	eachGroupScene(t, 1, func(t *testing.T, s *groupScene) {
		s.send(50, 1)
		s.setOffset(10, "")
		s.DeleteRecords(t, s.topic, 0, 40)
		strict := s.member(consumer.Config{})
		err := strict.Run(s.ctx, consumer.HandlerFunc(s.apply))
		if !errors.Is(err, consumer.ErrDeleted) || !strings.Contains(err.Error(), "offsets 10 to 39") || s.applied() > 0 {
			t.Fatalf("after %d effects Run returned %v", s.applied(), err)
		}
		s.must(strict.Close())
		s.wantOffset(10)

		s.run(consumer.Config{SkipGap: func(gap *consumer.GapError) bool { return gap.Offset == 10 && gap.Resume == 40 }}, s.apply)
		s.awaitNoLag()
		if s.wantOffset(50); s.applied() != 10 {
			t.Errorf("%d effects, want 10", s.applied())
		}
	})
}

func TestTopicCreatedAnewIsNamedAndReadFromItsStartOnlyOnRequest(t *testing.T) {
	eachGroupScene(t, 1, func(t *testing.T, s *groupScene) {
		s.send(5, 1)
		// Both sleep through the change, and wake to a log that is long enough to pass for the old.
		var line lifeline
		config := consumer.Config{Dialer: line.dialer(), MessageID: consumer.ByPosition}
		strict := s.member(config)
		config.GroupID, config.SkipGap = s.Name(t), func(*consumer.GapError) bool { return true }
		lenient := s.member(config)
		s.must(strict.Commit(s.ctx, s.fetch(strict, 5)...))
		before := s.fetch(lenient, 5)
		s.must(lenient.Commit(s.ctx, before...))
		line.setDown(true)
		s.DeleteTopic(t, s.topic)
		s.CreateTopic(t, s.topic, 1)
		s.producer = s.newProducer(producer.Config{})
		s.send(10, 1)
		line.setDown(false)

		if m, err := strict.Fetch(s.ctx); !errors.Is(err, consumer.ErrRecreated) {
			t.Errorf("Fetch returned %+v, %v; want ErrRecreated", m, err)
		}
		if m := s.fetch(lenient, 1)[0]; m.Offset != 0 || string(m.Value) != "5" || m.ID() == before[0].ID() {
			t.Errorf("went on at offset %d with value %s, whose id is %q", m.Offset, m.Value, m.ID())
		}
	})
}
