package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/header"
)

const isBlocker = "NOT EXISTS (SELECT 1 FROM onceward_parked earlier WHERE earlier.store = onceward_parked.store " +
	"AND earlier.key_hash = onceward_parked.key_hash AND earlier.seq < onceward_parked.seq)"

// Parked is a message that waits in the database.
type Parked struct {
	// Seq names it to Retry, RetryWith and Discard, in any process. Within a key
	// it gives the order in which the messages will be applied.
	Seq int64
	// ID is empty if the message has none that the store could use.
	ID      string
	Message kafka.Message
	// Blocker is true if it is the first of its key, for which the others wait.
	Blocker bool
	// Reason is the text of its last error. It is empty if the message only
	// waits behind an earlier one of its key.
	Reason string
	// Permanent is true if it is not retried, and waits for a person.
	Permanent bool
	// MayBeCopy is true if it waits because the store cannot tell it from one that was applied: it
	// has no id, or is older than retention can vouch for. To retry it is to say that it was not,
	// so MayBeCopy is false from then on.
	MayBeCopy bool
	// Attempts is how many times it has failed.
	Attempts int
	ParkedAt time.Time

	key      claimKey
	revision int64
}

// Parked lists the blockers, and then the messages behind them, each oldest
// first. The loop may retry or discard what it is given. An error is the last
// thing that it yields.
func (s *Store) Parked(ctx context.Context) iter.Seq2[Parked, error] {
	return func(yield func(Parked, error) bool) {
		// Asking for those that are no blockers would miss any that became one meanwhile.
		listed := make(map[int64]bool)
		for p, err := range parkedTable().all(ctx, s, isBlocker) {
			if listed[p.Seq] = true; !yield(p, err) || err != nil {
				return
			}
		}
		for p, err := range parkedTable().all(ctx, s, "TRUE") {
			if !listed[p.Seq] && !yield(p, err) {
				return
			}
		}
	}
}

func parkedTable() keptTable[Parked] {
	scan := func(rows *sql.Rows, row *keptRow) (Parked, error) {
		var (
			p        Parked
			parkedAt int64
		)
		err := row.scan(rows, new(sql.RawBytes), &p.Reason, &p.Permanent, &p.MayBeCopy, &p.Attempts, &parkedAt, &p.revision, &p.Blocker)
		p.Seq, p.ID, p.Message, p.ParkedAt = row.seq, shownID(row.id), row.message, time.UnixMilli(parkedAt)
		p.key = claimKey{header.FirstTopicOf(&row.message), row.id}
		return p, err
	}
	return keptTable[Parked]{"onceward_parked", parkedColumns + ", " + isBlocker, scan}
}

// Waiting sums up what is parked now.
type Waiting struct {
	// Messages counts them all, and Keys the blockers among them.
	Messages, Keys int64
	// Permanent counts those that wait for a person.
	Permanent int64
	// Oldest is when the oldest was parked, or the zero time if there is none.
	Oldest time.Time
}

// Waiting counts the parked messages, whichever process parked them. Consumer lag
// does not show them, so this is the figure to alert on.
func (s *Store) Waiting(ctx context.Context) (Waiting, error) {
	var (
		w     Waiting
		since sql.NullInt64
	)
	err := s.alone(ctx, func(conn *sql.Conn) error {
		return conn.QueryRowContext(ctx, "SELECT COUNT(*), COUNT(DISTINCT key_hash), COALESCE(SUM(permanent), 0), MIN(parked_at) "+
			"FROM onceward_parked WHERE store = "+s.name).Scan(&w.Messages, &w.Keys, &w.Permanent, &since)
	})
	if err != nil {
		return Waiting{}, fmt.Errorf("sqldedup: count parked messages: %w: %w", dedup.ErrUnavailable, err)
	}
	if since.Valid {
		w.Oldest = time.UnixMilli(since.Int64)
	}
	return w, nil
}

// remind logs what is parked, if anything is.
func (s *Store) remind(ctx context.Context) {
	if w, err := s.Waiting(ctx); err == nil && w.Messages > 0 {
		s.config.Logger.WarnContext(ctx, "messages are parked",
			"messages", w.Messages, "keys", w.Keys, "permanent", w.Permanent, "oldest", w.Oldest)
	}
}

// announce tells the log and Config.OnPark of p, which has committed.
func (s *Store) announce(ctx context.Context, p Parked) {
	level, what := slog.LevelWarn, "message is parked, and the later ones of its key will wait behind it"
	if p.Reason == "" {
		level, what = slog.LevelDebug, "message waits behind a parked one"
	}
	s.log(ctx, level, what, p, "permanent", p.Permanent, "error", p.Reason)
	if s.config.OnPark != nil {
		s.afterCommit(ctx, func() { s.config.OnPark(ctx, p) })
	}
}

func (s *Store) log(ctx context.Context, level slog.Level, what string, p Parked, more ...any) {
	s.config.Logger.Log(ctx, level, what, append([]any{
		"topic", p.Message.Topic, "partition", p.Message.Partition, "offset", p.Message.Offset, "id", p.ID, "seq", p.Seq,
	}, more...)...)
}
