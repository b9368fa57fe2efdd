package group

import (
	"log/slog"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/statelog"
)

// sweepInterval is how often the offsets of deleted topics are cleared away.
const sweepInterval = time.Minute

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

type term struct {
	*statelog.Term
	ledger *ledger
	// groups has those with members. It is nil while loading.
	groups    map[string]*group
	nextSweep time.Time
}

// ready returns the state, and an error unless it is loaded. The lock must be held.
func (s *shard) ready(now time.Time) (*term, error) {
	if s.term != nil && !s.term.Current() {
		for _, g := range s.term.groups {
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
	t.groups = map[string]*group{}
	for id, stored := range t.ledger.groups {
		if g, err := restoreGroup(stored, now); err != nil {
			s.logger.Error("members of a group must join again", "group", id, "error", err)
		} else {
			t.groups[id] = g
		}
	}
	t.ledger.groups = nil
	return nil
}

// catchUp reads all that has committed.
func (t *term) catchUp() (err error) {
	for more := true; more && err == nil; {
		more, err = t.ReadOn(t.ledger.apply)
	}
	return err
}

// tick expires members and keeps the ledger recent. It reports whether it has more to read at once.
func (s *shard) tick(image *controller.Image, now time.Time) (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.ready(now)
	if t == nil {
		return false
	}
	more, _ = t.ReadOn(t.ledger.apply) // requests meet the same error
	if err == nil {
		for id, g := range t.groups {
			g.expire(now)
			t.keep(id, g, now)
		}
		t.sweep(image, now)
	}
	return more
}

// sweep erases the offsets of deleted topics, which are hidden already. It
// waits for a moment when no write is in flight, as that might be a commit for
// a new topic of the same name.
func (t *term) sweep(image *controller.Image, now time.Time) {
	if now.Before(t.nextSweep) || !t.AtEnd() {
		return
	}
	t.nextSweep = now.Add(sweepInterval)
	for id, offsets := range t.ledger.offsets {
		for partition, offset := range offsets {
			if image.Deleted(offset.TopicID) && !t.ledger.unstable(id)[partition] {
				_, _ = t.Write(nil, offsetTombstone(id, partition, now)) // or the next sweep does
			}
		}
	}
}

// keep holds on to g only while it has members.
func (t *term) keep(id string, g *group, now time.Time) {
	if !g.empty() {
		t.groups[id] = g
	} else if t.groups[id] != nil {
		delete(t.groups, id)
		_, _ = t.Write(nil, groupRecord(id, g, now)) // if this is lost, a later coordinator expires the members again
	}
}
