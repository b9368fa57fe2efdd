package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
)

// listRows is how many rows Pending reads at once.
const listRows = 1024

// Backlog sums up the committed messages that no relay has yet sent and deleted.
type Backlog struct {
	Messages int64
	// Oldest is when the first of them was enqueued. It is zero if there is none.
	Oldest time.Time
}

// Backlog counts rows, so its cost grows with the backlog.
func (o *Outbox) Backlog(ctx context.Context) (Backlog, error) {
	// A row that is half moved is in both tables.
	const query = `SELECT (SELECT count(*) FROM onceward_outbox) + (SELECT count(*) FROM onceward_outbox_shelf AS shelf
			WHERE (SELECT 1 FROM onceward_outbox WHERE seq = shelf.seq) IS NULL),
		(SELECT enqueued_at FROM onceward_outbox ORDER BY seq LIMIT 1), (SELECT enqueued_at FROM onceward_outbox_shelf ORDER BY seq LIMIT 1)`
	found, err := collect(ctx, o.db, query, func(rows *sql.Rows, b *Backlog) error {
		var firsts [2]sql.NullInt64
		err := rows.Scan(&b.Messages, &firsts[0], &firsts[1])
		for _, first := range firsts {
			if at := time.UnixMilli(first.Int64); first.Valid && (b.Oldest.IsZero() || at.Before(b.Oldest)) {
				b.Oldest = at
			}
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
		all, err := o.db.oldest(ctx, after)
		if err != nil || len(all) == 0 {
			return err
		}
		for after = all[len(all)-1].seq; len(all) > 0; {
			rows := cut(all, pageBytes)
			if err := o.db.load(ctx, rows, new(room)); err != nil {
				return err
			}
			for i, r := range rows {
				if r.packed == nil {
					continue
				}
				m := kafka.Message{Topic: all[i].topic}
				if err := unpack(r.packed, &m); err != nil {
					return fmt.Errorf("seq %d: %w", r.seq, err)
				}
				id, _ := header.Last(m.Headers, header.ID)
				if !yield(Pending{Seq: r.seq, ID: string(id), EnqueuedAt: time.UnixMilli(r.enqueuedAt), Message: m}) {
					return nil
				}
			}
			all = all[len(rows):]
		}
	}
}

// oldest returns the first rows after a seq, from both tables.
func (d *database) oldest(ctx context.Context, after int64) (all []listed, err error) {
	// In this order a row that is moved meanwhile is seen twice, not missed.
	for _, t := range []table{d.queue, d.shelf} {
		some, err := d.list(ctx, selection{from: t.bySeq, where: fmt.Sprint("seq > ", after), by: "seq", limit: listRows})
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	slices.SortFunc(all, func(a, b listed) int { return cmp.Compare(a.seq, b.seq) })
	all = slices.CompactFunc(all, func(a, b listed) bool { return a.seq == b.seq })
	return all[:min(len(all), listRows)], nil
}
