package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"time"
)

// The queue has no index but seq, as one would make each row cost two thirds
// more. So a relay reads past the rows that are held up, and once there are many
// it moves them to the shelf, a table with an index by topic and key.
//
// A key's rows on the shelf are always older than those in the queue: they are
// moved oldest first, and copied before they are deleted. So any relay may send
// from the shelf, and from the queue if the same snapshot has none of that key
// on the shelf.

const (
	// shelfCheck is how often a relay looks for rows to move there, or to send from there.
	shelfCheck = time.Second
	// shelveAfter is how long a topic must have been held up for its rows to be moved.
	shelveAfter = time.Second
	// shelveRows is how many are moved at once. Fewer are left where they are.
	shelveRows = changeRows / 2
)

// shelve moves some rows that are held up, if there are many in the way.
func (l *loop) shelve(ctx context.Context) (moved bool, err error) {
	var (
		topics []string
		keys   []int64
	)
	for topic, lane := range l.lanes {
		if keys = append(keys, lane.heldKeys()...); lane.shelvable(time.Now(), l.storedAt) && len(topics) < maxPasses {
			topics = append(topics, topic)
		}
	}
	if len(topics) == 0 && len(keys) == 0 {
		return false, nil
	}
	condition := ofAny(topics, keys) + " AND " + inBuckets(l.tenancy.usable())
	if l.queueRead.frontier != 0 {
		condition += fmt.Sprint(" AND seq <= ", l.queueRead.frontier)
	}
	l.remover.shelved.Store(true)
	if moved, err = l.box.db.move(ctx, condition); err != nil {
		return false, fmt.Errorf("move rows that are held up: %w", err)
	}
	l.shelfInUse = l.shelfInUse || moved
	return moved, nil
}

// move takes the oldest rows that meet condition to the shelf, unless they are
// few. The condition must hold for all rows of a key up to some seq.
func (d *database) move(ctx context.Context, condition string) (moved bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	found, err := d.list(ctx, selection{from: d.queue.bySeq, where: condition, by: "seq", limit: shelveRows})
	if err != nil || len(found) < shelveRows {
		return false, err
	}
	// A range would make us wait for the next row if its own had been sent meanwhile.
	where := " WHERE " + exactly(stampsOf(cut(found, changeBytes)), 0)
	const columns = "seq, " + newColumns
	if _, err := d.exec(ctx, "INSERT INTO "+d.shelf.name+" ("+columns+") SELECT "+columns+" FROM "+d.queue.bySeq+where+d.copyOnce); err != nil {
		return false, err
	}
	// A failover since then may have lost the copies.
	deleted, err := d.exec(ctx, d.queue.deleteBySeq+where+" AND enqueued_at = (SELECT enqueued_at FROM "+d.shelf.bySeq+" WHERE seq = onceward_outbox.seq)")
	return deleted > 0, err
}

// sendShelf plays a round of rows from the shelf, if some may be sent.
func (l *loop) sendShelf(ctx context.Context) (started bool, err error) {
	r := l.newRound()
	if r == nil {
		return false, nil
	}
	s, found, err := l.findShelved(ctx, r)
	if err != nil {
		return false, fmt.Errorf("look for rows on the shelf: %w", err)
	}
	if !found {
		return false, nil
	}
	l.remover.shelved.Store(true)
	return l.play(ctx, r, s)
}

// place is where a key's rows are in the shelf's index.
type place struct {
	topic string
	key   int64
}

// shelved selects rows of one topic, key by key, from first up to the key last.
func (d *database) shelved(first place, last int64, b buckets, limit int) selection {
	return selection{from: d.shelfByKey, by: "key_hash, seq", limit: limit,
		where: fmt.Sprintf("topic = %s AND key_hash BETWEEN %d AND %d AND %s", literal(first.topic), first.key, last, inBuckets(b))}
}

// findShelved selects some rows on the shelf that r may send, if there are any. It
// jumps over the topics and keys that must wait, however many rows they have.
func (l *loop) findShelved(ctx context.Context, r *round) (_ selection, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	const step = 128
	for passed := (place{key: math.MaxInt64}); ; {
		where := fmt.Sprintf("topic = %s AND key_hash > %d ORDER BY key_hash", literal(passed.topic), passed.key)
		if passed.key == math.MaxInt64 {
			where = "topic > " + literal(passed.topic) + " ORDER BY topic, key_hash"
		}
		places, err := collect(ctx, l.box.db, fmt.Sprintf("SELECT topic, key_hash FROM %s WHERE %s LIMIT %d", l.box.db.shelfByKey, where, step),
			func(rows *sql.Rows, p *place) error { return rows.Scan(&p.topic, &p.key) })
		if err != nil || len(places) < step && passed.key == math.MaxInt64 && !slices.ContainsFunc(places, r.admits) {
			return selection{}, false, err
		}
		if i := slices.IndexFunc(places, r.admits); i >= 0 {
			first, last := places[i], int64(math.MaxInt64)
			o, _ := r.orderFor(first.topic)
			for _, held := range o.held {
				if held > first.key {
					last = min(last, held-1)
				}
			}
			return l.box.db.shelved(first, last, r.buckets, o.limit), true, nil
		}
		if len(places) > 0 {
			passed = places[len(places)-1]
		}
		if _, due := r.orderFor(passed.topic); !due || len(places) < step {
			passed.key = math.MaxInt64
		}
	}
}

// admits reports whether r may send the rows at p.
func (r *round) admits(p place) bool {
	o, due := r.orderFor(p.topic)
	return due && r.buckets.has(p.key) && !slices.Contains(o.held, p.key)
}
