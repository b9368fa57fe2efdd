package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/deferred"
)

// statementBytes is the size at which a statement takes no further row.
const statementBytes = 512 << 10

// Tx is an open transaction, such as a *sql.Tx or a *sqldedup.Tx.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Enqueue adds msgs to the outbox in tx, so that they are sent if it commits.
// It copies their bytes. A message gets a random id unless it has one from
// producer.WithID, and the present time unless it has a Time. If ctx is in an
// OpenTelemetry trace, the message gets its W3C trace headers, so that the trace goes on.
//
// If one of msgs could never be sent, none is added, and the error wraps
// kafka.InvalidTopic, kafka.MessageSizeTooLarge, kafka.InvalidTimestamp or, for
// an empty id, kafka.InvalidRecord. After any other error, roll tx back.
//
// Each message's topic and key stay locked until tx ends, which is what orders
// them. A *sqldedup.Tx takes the locks and writes the rows just before its next
// statement or its commit, for all the messages that share it at once.
func Enqueue(ctx context.Context, tx Tx, msgs ...kafka.Message) error {
	switch tx.(type) {
	case nil:
		return errors.New("outbox: tx is nil")
	case interface{ Stats() sql.DBStats }:
		return fmt.Errorf("outbox: tx is a %T, which would commit the messages by themselves: pass a transaction", tx)
	}
	if len(msgs) == 0 {
		return nil
	}
	rows, now := make(newRows, len(msgs)), time.Now()
	for i := range msgs {
		var err error
		if rows[i], err = encode(ctx, msgs[i], now); err != nil {
			return fmt.Errorf("outbox: message %d of %d, for topic %.300q: %w", i+1, len(msgs), msgs[i].Topic, err)
		}
	}
	if store := deferred.Of(tx); store != nil {
		store.Defer(rows)
		store.AfterCommit(ringCommitted)
		return nil
	}
	if err := rows.write(ctx, tx); err != nil {
		return err
	}
	ringWritten()
	return nil
}

// newRows are rows that are yet to be written, oldest first.
type newRows []newRow

// Flush makes newRows a deferred.Work.
func (newRows) Flush(ctx context.Context, tx deferred.Execer, all []deferred.Work) error {
	merged := make(newRows, 0, len(all))
	for _, work := range all {
		rows, ok := work.(newRows)
		if !ok {
			return fmt.Errorf("outbox: cannot write a %T", work)
		}
		merged = append(merged, rows...)
	}
	return merged.write(ctx, tx)
}

// write locks the keys before the rows get their seq, so that within a key seq
// follows the order of commits.
//
// Nothing tells us which database tx belongs to, so both statements suit all:
// MySQL runs what is in /*! */, and SQLite, whose one writer needs no lock, does not.
func (rows newRows) write(ctx context.Context, tx Tx) error {
	keys := make([]int64, 0, len(rows))
	for _, row := range rows {
		if row.keyed {
			keys = append(keys, row.keyHash)
		}
	}
	// They are sorted so that two such statements cannot deadlock.
	err := insert(ctx, tx, "onceward_outbox_keys (key_hash)", sortedSet(keys), appendNumber,
		" /*! ON DUPLICATE KEY UPDATE reused_at = UNIX_TIMESTAMP() */")
	if err != nil {
		return fmt.Errorf("outbox: lock the keys: %w", err)
	}
	err = insert(ctx, tx, "onceward_outbox ("+newColumns+")", rows,
		func(query []byte, row newRow) []byte { return append(query, row.values...) }, "")
	if err != nil {
		return fmt.Errorf("outbox: write the messages: %w", err)
	}
	return nil
}

// insert writes rows in order, with as few statements as their size allows.
func insert[Row any](ctx context.Context, tx Tx, into string, rows []Row, appendValues func([]byte, Row) []byte, suffix string) error {
	query := make([]byte, 0, 1024)
	for len(rows) > 0 {
		query = append(append(append(query[:0], "INSERT INTO "...), into...), " VALUES "...)
		for ; len(rows) > 0 && len(query) < statementBytes; rows = rows[1:] {
			query = append(appendValues(append(query, '('), rows[0]), "),"...)
		}
		if _, err := tx.ExecContext(ctx, string(query[:len(query)-1])+suffix); err != nil {
			return err
		}
	}
	return nil
}
