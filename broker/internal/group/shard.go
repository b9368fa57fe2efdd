package group

import (
	"log/slog"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/statelog"
)

// shard coordinates the groups of one partition of the offsets topic, while
// this node leads it. Offsets are only ever learned by reading that partition
// up to its high watermark, so none is shown that a failover could take back.
type shard struct {
	find   statelog.Find
	logger *slog.Logger

	mu sync.Mutex
	// term is nil unless the node leads.
	term *term
}

// ready returns the state, and an error unless it is loaded. The lock must be held.
func (s *shard) ready(now time.Time) (*term, error) {
	if s.term != nil && !s.term.Current() {
		for _, g := range s.term.active {
			for _, m := range g.members {
				m.refuse(kafka.NotCoordinatorForGroup)
			}
		}
		s.term = nil
	}
	if s.term == nil {
		begun, err := statelog.Begin(s.find, s.logger)
		if err != nil {
			return nil, err
		}
		s.term = &term{Term: begun, ledger: newLedger()}
	}
	if s.term.groups == nil {
		return s.term, s.load(now)
	}
	return s.term, nil
}

func (s *shard) load(now time.Time) error {
	t := s.term
	if _, err := t.ReadOn(t.ledger.apply); err != nil {
		return err
	}
	if !t.Loaded() {
		return kafka.GroupLoadInProgress
	}
	t.restore(s.logger, now)
	return nil
}

// tick expires members and keeps the ledger recent. It reports whether it has more to read
// at once, and whether nothing will be due for the time ahead.
func (s *shard) tick(image *controller.Image, now time.Time, ahead time.Duration) (more, calm bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.ready(now)
	if t == nil {
		return false, true
	}
	more, failure := t.ReadOn(t.ledger.apply) // requests meet the same error
	if calm = err == nil && failure == nil; calm {
		for _, g := range t.active {
			g.expire(now)
			t.keep(g, now)
			calm = calm && g.calmUntil(now.Add(ahead))
		}
		t.sweep(image, now)
	}
	return more, calm
}
