package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// retryWorkers is the most keys that one Maintain retries at once.
	retryWorkers = 4
	// dueKeys is the most keys that one look finds.
	dueKeys = 256
	// leaseIntervals is for how many times Config.RetryInterval other processes
	// leave a key alone after one has taken it up. That only saves work: the
	// claims see to it that each message is applied once, and in order.
	leaseIntervals = 5
	// reminderInterval is how often the log is told that messages are parked.
	reminderInterval = time.Minute
)

var errOvertaken = errors.New("they are no longer parked as they were: another process or a person has dealt with them")

// dueKey is a row of onceward_parked_keys.
type dueKey struct {
	queue
	retryAt  int64
	failures int
}

// Maintain implements consumer.Handler. It retries the parked messages of
// topics, whichever process parked them, and prunes old ids. It outlasts outages,
// so it returns only when ctx ends, and then nil.
func (h *handler) Maintain(ctx context.Context, topics []string) error {
	ticker := time.NewTicker(h.store.config.RetryInterval)
	defer ticker.Stop()
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { h.store.sweepForever(ctx) })
	if h.store.telemetry != nil {
		workers.Go(func() { h.store.observeParked(ctx) })
	}
	reminder := time.NewTicker(reminderInterval)
	defer reminder.Stop()
	h.store.remind(ctx)
	slots := make(chan struct{}, retryWorkers)
	var busy sync.Map // of keyHash: a retry may outlast its lease
	var reads stride

	for failing := false; ; {
		due, err := h.store.dueKeys(ctx, topics)
		if err != nil && !failing && ctx.Err() == nil {
			h.store.config.Logger.WarnContext(ctx, "cannot look for parked messages", "error", err)
		}
		failing = err != nil
		for _, key := range due {
			if _, taken := busy.LoadOrStore(key.hash, nil); taken {
				continue
			}
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return nil
			}
			workers.Go(func() {
				err := h.retryKey(ctx, key, &reads)
				busy.Delete(key.hash)
				<-slots
				if err == nil {
					h.nudge()
				} else if ctx.Err() == nil {
					h.store.config.Logger.WarnContext(ctx, "cannot retry parked messages", "error", err)
				}
			})
		}
		select {
		case <-ticker.C:
		case <-h.wake:
		case <-reminder.C:
			h.store.remind(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

func (h *handler) nudge() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (s *Store) dueKeys(ctx context.Context, topics []string) (due []dueKey, err error) {
	if len(topics) == 0 {
		return nil, nil
	}
	query := fmt.Sprintf("SELECT scope, key_hash, retry_at, failures FROM onceward_parked_keys "+
		"WHERE store = %s AND scope IN (%s) AND retry_at <= %d ORDER BY retry_at LIMIT %d",
		s.name, bytesList(topics), time.Now().UnixMilli(), dueKeys)
	err = s.alone(ctx, func(conn *sql.Conn) error {
		due = nil
		return sqlrow.Each(ctx, conn, query, func(rows *sql.Rows) error {
			var key dueKey
			if err := rows.Scan(&key.topic, &key.hash, &key.retryAt, &key.failures); err != nil {
				return err
			}
			due = append(due, key)
			return nil
		})
	})
	return due, err
}

// retryKey applies some messages from the front of key's queue, or records why it could not.
func (h *handler) retryKey(ctx context.Context, key dueKey, reads *stride) error {
	s := h.store
	lease := time.Now().Add(leaseIntervals*s.config.RetryInterval).UnixMilli() + 1
	taken, err := s.execAlone(ctx, fmt.Sprintf("UPDATE onceward_parked_keys SET retry_at = %d%s AND retry_at = %d",
		lease, s.whereKey(key.hash), key.retryAt))
	if err != nil || taken == 0 {
		return err
	}
	entries, err := s.frontOfQueue(ctx, key.hash, reads, h.retries.pacer.pace(time.Now()).MaxRun)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return s.transact(ctx, func(t *transaction) error {
			if err := t.lockKey(ctx, key.queue); err != nil {
				return err
			}
			return t.reschedule(ctx, key.hash)
		})
	}

	limited, cancel := context.WithTimeout(ctx, s.config.RetryTimeout)
	defer cancel()
	done, err := h.retries.deliver(limited, entries, h.commitParked)
	f, blamed := errors.AsType[*fault](err)
	switch {
	case !blamed || ctx.Err() != nil:
		return err
	case done > 0:
		key.failures = 0
	}
	s.logAbout(ctx, entries[done], "parked message failed again", f.cause)
	return s.transact(ctx, func(t *transaction) error { return t.recordFailure(ctx, key, entries[done], f.cause) })
}

// frontOfQueue returns the first messages of key, up to one that waits for a person.
func (s *Store) frontOfQueue(ctx context.Context, key keyHash, reads *stride, limit int) ([]*entry, error) {
	page, _, err := parkedTable().page(ctx, s, s.whereKey(key), reads, limit)
	if i := slices.IndexFunc(page, func(p Parked) bool { return p.Permanent }); i >= 0 {
		page = page[:i]
	}
	entries := make([]*entry, len(page))
	for i, p := range page {
		entries[i] = p.entry()
	}
	return entries, err
}

// commitParked is the commitFunc for messages from the front of one queue.
func (h *handler) commitParked(ctx context.Context, entries []*entry) (span, error) {
	if e := entries[0]; h.needsCall(e) {
		err := h.store.transact(ctx, func(t *transaction) error { return t.announceParkedCall(ctx, e) })
		if err == nil {
			err = h.makeCall(ctx, e)
		}
		if err != nil {
			return span{0, 1}, err
		}
	}
	return h.retries.transactPrefix(ctx, entries, func(t *transaction, entries []*entry) (span, error) {
		// Of two processes that retry the key, the second waits here for the first.
		if err := t.takeParked(ctx, entries, stateApplied); err != nil {
			return span{}, err
		}
		got, err := h.retries.applyGuarded(ctx, t, entries)
		if err != nil {
			return got, err
		}
		if _, err := t.moveClaims(ctx, entries[got.end:], stateApplied, stateParked); err != nil {
			return span{}, err
		}
		t.stats = dedup.Stats{Applied: int64(got.end)}
		return got, t.dequeue(ctx, entries[:got.end])
	})
}

// takeParked locks the claims of entries, which must all be parked, and gives them a state.
func (t *transaction) takeParked(ctx context.Context, entries []*entry, state claimState) error {
	moved, err := t.moveClaims(ctx, entries, stateParked, state)
	if err == nil && moved != len(entries) {
		return errOvertaken
	}
	return err
}
