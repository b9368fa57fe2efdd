package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/sqlrow"
)

// maxDoublings bounds the wait between retries.
const maxDoublings = 6

// queue names the parked messages of one key.
type queue struct {
	topic string
	hash  keyHash
}

func queueOf(m *consumer.Message) queue { return queue{m.Topic, hashKey(m)} }

// lockFront locks q, and returns errOvertaken unless entries, which came from its
// front, are still there as they were read.
func (t *transaction) lockFront(ctx context.Context, q queue, entries []*entry) error {
	if err := t.lockKey(ctx, q); err != nil {
		return err
	}
	same := 0
	query := fmt.Sprintf("SELECT seq, revision FROM onceward_parked%s ORDER BY seq LIMIT %d%s",
		t.store.whereKey(q.hash), len(entries), t.store.dialect.forUpdate)
	err := sqlrow.Each(ctx, t.direct.tx, query, func(rows *sql.Rows) error {
		var seq, revision int64
		err := rows.Scan(&seq, &revision)
		if e := entries[same]; e.seq == seq && e.revision == revision {
			same++
		}
		return err
	})
	if err == nil && same < len(entries) {
		return errOvertaken
	}
	return err
}

// dequeue takes entries, which is not empty, off the front of their queue.
func (t *transaction) dequeue(ctx context.Context, entries []*entry) error {
	q := queueOf(entries[0].message)
	if err := t.lockFront(ctx, q, entries); err != nil {
		return err
	}
	_, err := t.exec(ctx, fmt.Sprintf("DELETE FROM onceward_parked%s AND seq <= %d",
		t.store.whereKey(q.hash), entries[len(entries)-1].seq))
	if err != nil {
		return err
	}
	return t.reschedule(ctx, q.hash)
}

// selectFront asks for a column of key's first parked message, as it is now.
func (s *Store) selectFront(column string, key keyHash) string {
	return "SELECT " + column + " FROM onceward_parked" + s.whereKey(key) + " ORDER BY seq LIMIT 1" + s.dialect.forUpdate
}

// front tells whether key, which is locked, has a parked message, and whether the first waits for a person.
func (t *transaction) front(ctx context.Context, key keyHash) (permanent, exists bool, err error) {
	err = t.direct.tx.QueryRowContext(ctx, t.store.selectFront("permanent", key)).Scan(&permanent)
	if errors.Is(err, sql.ErrNoRows) {
		return false, false, nil
	}
	return permanent, true, err
}

// reschedule sets the row of key, which is locked, to suit the front of its queue.
func (t *transaction) reschedule(ctx context.Context, key keyHash) error {
	switch permanent, exists, err := t.front(ctx, key); {
	case err != nil:
		return err
	case !exists:
		_, err = t.exec(ctx, "DELETE FROM onceward_parked_keys"+t.store.whereKey(key))
		return err
	case permanent:
		return t.schedule(ctx, key, time.Time{}, 0)
	default:
		return t.schedule(ctx, key, time.Now(), 0)
	}
}

// recordFailure notes that e, at the front of key's queue, failed with cause.
func (t *transaction) recordFailure(ctx context.Context, key dueKey, e *entry, cause error) error {
	if err := t.lockFront(ctx, key.queue, []*entry{e}); errors.Is(err, errOvertaken) {
		return t.reschedule(ctx, key.hash) // another process, or a person, has had the last word
	} else if err != nil {
		return err
	}
	p := e.asParked(cause, e.message.Attempt())
	if _, excused := consumer.RetryDelay(cause); excused {
		p.Attempts--
	}
	_, err := t.direct.ExecContext(ctx,
		"UPDATE onceward_parked SET reason = ?, permanent = ?, attempts = ?, revision = revision + ? WHERE seq = ?",
		[]byte(p.Reason), p.Permanent, p.Attempts, p.Permanent, e.seq)
	if err != nil {
		return err
	}
	if p.Permanent {
		p.Blocker = true
		t.parked = append(t.parked, p)
	}
	return t.schedule(ctx, key.hash, t.store.nextRetry(time.Now(), cause, key.failures+1), key.failures+1)
}

func (t *transaction) schedule(ctx context.Context, key keyHash, retryAt time.Time, failures int) error {
	_, err := t.direct.ExecContext(ctx, "UPDATE onceward_parked_keys SET retry_at = ?, failures = ?"+t.store.whereKey(key),
		millis(retryAt), failures)
	return err
}

// nextRetry returns when to retry a parked message that has failed with cause,
// after so many failed retries. The zero time means never.
func (s *Store) nextRetry(now time.Time, cause error, failures int) time.Time {
	if consumer.IsPermanent(cause) {
		return time.Time{}
	}
	if delay, _ := consumer.RetryDelay(cause); delay > 0 {
		return now.Add(delay)
	}
	return now.Add(s.config.RetryInterval << min(failures, maxDoublings))
}
