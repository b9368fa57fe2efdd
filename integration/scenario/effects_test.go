package scenario_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
)

type sceneEffect struct {
	id  int // rises in the order of sending
	key string
}

func (s *groupScene) record(m kafka.Message) error {
	id, err := strconv.Atoi(string(m.Value))
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.effects = append(s.effects, sceneEffect{id, string(m.Key)})
	}
	return err
}

func (s *groupScene) apply(_ context.Context, m *consumer.Message) error { return s.record(m.Message) }

func (s *groupScene) applied() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.effects)
}

// auditEffects checks that ids 0 to sent-1 had their first effects in order by
// key, and counts the effects beyond those.
func auditEffects(effects []sceneEffect, sent int) (repeats int, err error) {
	seen, latest := map[int]bool{}, map[string]int{}
	for _, e := range effects {
		switch {
		case e.id >= sent:
			return 0, fmt.Errorf("message %d was never sent", e.id)
		case seen[e.id]:
			repeats++
		case e.id < latest[e.key]:
			return 0, fmt.Errorf("key %q: message %d came after %d", e.key, e.id, latest[e.key])
		default:
			seen[e.id], latest[e.key] = true, e.id
		}
	}
	if len(seen) < sent {
		return 0, fmt.Errorf("%d of %d messages are lost", sent-len(seen), sent)
	}
	return repeats, nil
}

func TestAuditOfEffectsRejectsBadHistories(t *testing.T) {
	t.Parallel()
	for name, effects := range map[string][]sceneEffect{
		"lost": {{0, "a"}}, "reordered": {{1, "a"}, {0, "a"}}, "invented": {{0, "a"}, {2, "a"}}, "repeated": {{0, "a"}, {1, "a"}, {0, "a"}},
	} {
		if repeats, err := auditEffects(effects, 2); repeats == 0 && err == nil {
			t.Errorf("the audit passed a history with a %s message", name)
		}
	}
}

func (s *groupScene) repeats() int {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	repeats, err := auditEffects(s.effects, s.sent)
	s.must(err)
	return repeats
}

func (s *groupScene) wantEachOnce() {
	s.t.Helper()
	s.awaitNoLag()
	if repeats := s.repeats(); repeats > 0 {
		s.t.Fatalf("%d effects were repeated", repeats)
	}
}
