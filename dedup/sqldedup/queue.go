package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer"
)

// maxDoublings bounds the wait between retries.
const maxDoublings = 6

// queue names the parked messages of one key.
type queue struct {
	topic string
	hash  keyHash
}

func queueOf(m *consumer.Message) queue { return queue{m.Topic, hashKey(m)} }

// dequeue takes entries off q, and sets the key's row to suit the new front.
func (t *transaction) dequeue(ctx context.Context, q queue, entries []*entry) error {
	key := q.hash
	where := t.store.whereKey(key)
	if err := t.lockKey(ctx, q, time.Time{}); err != nil {
		return err
	}
	if len(entries) > 0 {
		if _, err := t.exec(ctx, fmt.Sprintf("DELETE FROM onceward_parked%s AND seq <= %d",
			where, entries[len(entries)-1].seq)); err != nil {
			return err
		}
	}
	var permanent bool
	err := t.direct.tx.QueryRowContext(ctx,
		"SELECT permanent FROM onceward_parked"+where+" ORDER BY seq LIMIT 1"+t.store.dialect.forUpdate).Scan(&permanent)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		_, err = t.exec(ctx, "DELETE FROM onceward_parked_keys"+where)
		return err
	case err != nil:
		return err
	case permanent:
		return t.schedule(ctx, key, time.Time{}, 0)
	default:
		return t.schedule(ctx, key, time.Now(), 0)
	}
}

// recordFailure notes that e, at the front of key's queue, failed with cause.
func (t *transaction) recordFailure(ctx context.Context, key dueKey, e *entry, cause error) error {
	if err := t.lockKey(ctx, key.queue, time.Now()); err != nil {
		return err
	}
	var still bool
	err := t.direct.tx.QueryRowContext(ctx, fmt.Sprintf(
		"SELECT permanent = 0 FROM onceward_parked WHERE seq = %d%s", e.seq, t.store.dialect.forUpdate)).Scan(&still)
	if errors.Is(err, sql.ErrNoRows) || err == nil && !still {
		return t.dequeue(ctx, key.queue, nil) // another process has had the last word
	} else if err != nil {
		return err
	}
	attempts := e.message.Attempt()
	if _, excused := consumer.RetryDelay(cause); excused {
		attempts--
	}
	_, err = t.direct.ExecContext(ctx, "UPDATE onceward_parked SET reason = ?, permanent = ?, attempts = ? WHERE seq = ?",
		reasonFor(cause), consumer.IsPermanent(cause), attempts, e.seq)
	if err != nil {
		return err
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
