package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
)

// Backlog sums up the committed messages that no relay has yet sent and deleted.
type Backlog struct {
	Count int64
	// Oldest is when the first of them was enqueued. It is zero if there is none.
	Oldest time.Time
}

// Backlog counts rows, so its cost grows with the backlog.
func (o *Outbox) Backlog(ctx context.Context) (Backlog, error) {
	const query = "SELECT count(*), (SELECT enqueued_at FROM onceward_outbox ORDER BY seq LIMIT 1) FROM onceward_outbox"
	found, err := collect(ctx, o.db, query, func(rows *sql.Rows, b *Backlog) error {
		var oldest sql.NullInt64
		err := rows.Scan(&b.Count, &oldest)
		if oldest.Valid {
			b.Oldest = time.UnixMilli(oldest.Int64)
		}
		return err
	})
	if err != nil {
		return Backlog{}, fmt.Errorf("outbox: count the backlog: %w", err)
	}
	return found[0], nil
}

// Pending is a message in the outbox.
type Pending struct {
	// Seq is its row's primary key.
	Seq        int64
	ID         string
	EnqueuedAt time.Time
	// Message is as it will be sent, with its id among the headers.
	Message kafka.Message
}

// Pending lists the committed messages, oldest first. It may leave out those
// that commit while it runs. It holds no connection while the caller has a
// message, so the loop may use the database. An error is the last item.
func (o *Outbox) Pending(ctx context.Context) iter.Seq2[Pending, error] {
	return func(yield func(Pending, error) bool) {
		if err := o.eachPending(ctx, func(p Pending) bool { return yield(p, nil) }); err != nil {
			yield(Pending{}, fmt.Errorf("outbox: list pending messages: %w", err))
		}
	}
}

func (o *Outbox) eachPending(ctx context.Context, yield func(Pending) bool) error {
	for after := int64(0); ; {
		entries, err := o.db.list(ctx, o.db.bySeq, fmt.Sprintf("seq > %d", after), pageRows)
		if err != nil || len(entries) == 0 {
			return err
		}
		page, _ := cutPage(entries)
		rows, err := o.db.read(ctx, page)
		if err != nil {
			return err
		}
		for _, r := range rows {
			if r.corrupt != nil {
				return fmt.Errorf("seq %d: %w", r.seq, r.corrupt)
			}
			id, _ := header.Last(r.message.Headers, header.ID)
			if !yield(Pending{Seq: r.seq, ID: string(id), EnqueuedAt: time.UnixMilli(r.enqueuedAt), Message: r.message}) {
				return nil
			}
		}
		after = page[len(page)-1].seq
	}
}
