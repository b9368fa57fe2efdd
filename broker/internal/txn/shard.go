package txn

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/statelog"
	"github.com/onceward/onceward/internal/record"
)

const (
	// maxIDs is the most transactional ids in one shard.
	maxIDs = 1 << 16
	// idleLife is how long an unused id is remembered, as in Kafka.
	idleLife = 7 * 24 * time.Hour
)

// shard holds the ids of one partition of the transactions topic, while this node leads it.
type shard struct {
	find   statelog.Find
	logger *slog.Logger

	mu   sync.Mutex
	term *term
}

type term struct {
	*statelog.Term
	entries map[string]*entry
	// watched has those with an open or undelivered transaction.
	watched   map[string]*entry
	loaded    bool
	nextSweep time.Time
}

// entry is one transactional id. Its fields change only under both turn and the shard's lock.
type entry struct {
	turn chan struct{}
	// state is nil until the id has been initialised.
	state *state
	// offset is that of the record which holds state.
	offset int64
	// gone means that the term no longer has it.
	gone bool
}

// ready returns the loaded term, or why there is none. The lock must be held.
func (s *shard) ready() (t *term, more bool, err error) {
	if s.term == nil || !s.term.Current() {
		s.term = nil
		begun, err := statelog.Begin(s.find, s.logger)
		if err != nil {
			return nil, false, err
		}
		s.term = &term{Term: begun, entries: map[string]*entry{}, watched: map[string]*entry{}}
	}
	if t = s.term; !t.loaded {
		if more, err = t.ReadOn(t.apply); err != nil {
			return nil, false, err
		}
		if t.loaded = t.Loaded(); !t.loaded {
			return nil, more, kafka.GroupLoadInProgress
		}
	}
	return t, false, nil
}

func (t *term) apply(_ record.Batch, r *record.Record) error {
	id := string(r.Key)
	next, err := decode(r.Value)
	if err != nil {
		return fmt.Errorf("the state of transactional id %.100q: %w", id, err)
	}
	t.set(id, t.entry(id), next, r.Offset)
	return nil
}

func (t *term) entry(id string) *entry {
	if t.entries[id] == nil {
		t.entries[id] = &entry{turn: make(chan struct{}, 1)}
	}
	return t.entries[id]
}

func (t *term) set(id string, e *entry, next *state, offset int64) {
	e.state, e.offset = next, offset
	delete(t.watched, id)
	if next == nil {
		delete(t.entries, id)
		e.gone = true
	} else if next.Phase == ongoing || next.Phase == decided {
		t.watched[id] = e
	}
}

// held is an entry whose turn its holder has.
type held struct {
	*entry
	id    string
	shard *shard
	term  *term
}

// hold waits for an id's turn. Only with create does it take an unknown id.
func (s *shard) hold(ctx context.Context, id string, create bool) (h held, err error) {
	h = held{id: id, shard: s}
	s.mu.Lock()
	switch h.term, _, err = s.ready(); {
	case err != nil:
	case h.term.entries[id] == nil && !create:
		err = kafka.InvalidProducerIDMapping
	case h.term.entries[id] == nil && len(h.term.entries) >= maxIDs:
		err = kafka.PolicyViolation
	default:
		h.entry = h.term.entry(id)
	}
	s.mu.Unlock()
	if err != nil {
		return h, err
	}
	select {
	case h.turn <- struct{}{}:
	case <-ctx.Done():
		return h, kafka.ConcurrentTransactions
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.term != h.term || h.gone {
		h.release()
		return h, kafka.GroupLoadInProgress
	}
	return h, nil
}

func (h held) current() bool {
	h.shard.mu.Lock()
	defer h.shard.mu.Unlock()
	return h.shard.term == h.term && h.term.Current()
}

func (h held) release() { <-h.turn }

// save writes the next state, or nil to forget the id. If it cannot tell whether
// that has committed, the shard starts again from its log.
func (h held) save(ctx context.Context, next *state, wait bool) (err error) {
	r := &record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(h.id)}
	if r.Value, err = encode(next); err != nil {
		return err
	}
	var receipt *replica.Receipt
	h.shard.mu.Lock()
	if err = kafka.GroupLoadInProgress; h.shard.term == h.term { // or a later term would miss the record
		receipt, err = h.term.Write(nil, r)
	}
	h.shard.mu.Unlock()
	if err != nil {
		return err
	}
	if wait {
		err = statelog.Await(ctx, receipt)
	}
	h.shard.mu.Lock()
	defer h.shard.mu.Unlock()
	if err == nil {
		h.term.set(h.id, h.entry, next, receipt.Offset)
	} else if h.shard.term == h.term {
		h.shard.term = nil
	}
	return err
}

// due takes the turn of each free id that has work without a client asking. calm means
// that the shard is neither loading nor has a transaction under way.
func (s *shard) due(now time.Time) (found []held, more, calm bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, more, err := s.ready()
	if err != nil {
		return nil, more, s.term == nil
	}
	entries := t.watched
	if now.After(t.nextSweep) {
		entries, t.nextSweep = t.entries, now.Add(time.Hour)
	}
	for id, e := range entries {
		if e.state == nil || e.state.Phase == decided || e.state.overdue(now) || now.Sub(e.state.Since) > idleLife {
			select {
			case e.turn <- struct{}{}:
				found = append(found, held{e, id, s, t})
			default:
			}
		}
	}
	return found, false, len(t.watched) == 0
}
