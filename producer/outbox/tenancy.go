package outbox

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

// tenancy keeps one relay's lease in the database.
//
// Leases spare the topics a copy from every relay. Order does not rest on them:
// a relay sends a row only after all that are left of its key, so even one that
// wakes long after its lease has ended can add nothing but copies.
type tenancy struct {
	db     *database
	relay  string
	length time.Duration

	// listed is true if the table may have a lease of ours.
	listed bool
	// unanswered is true if a write of ours may yet take effect.
	unanswered bool
	// term is never nil. Only the relay's loop replaces it.
	term atomic.Pointer[term]
}

// term is what a relay may do, and until when by its own clock.
type term struct {
	usable buckets
	ends   time.Time
}

func newTenancy(db *database, length time.Duration) *tenancy {
	t := &tenancy{db: db, relay: rand.Text(), length: length}
	t.term.Store(&term{})
	return t
}

// usable returns the buckets in which the relay may send now.
func (t *tenancy) usable() buckets {
	if term := t.term.Load(); time.Now().Before(term.ends) {
		return term.usable
	}
	return 0
}

// state is the table of leases at one moment.
type state struct {
	turn, now int64
	leases    []lease
}

// update brings the lease into line with w, and renews it when that is due.
func (t *tenancy) update(ctx context.Context, w wish) error {
	w.relay = t.relay
	for {
		asked := time.Now()
		s, err := t.read(ctx)
		if err != nil {
			return fmt.Errorf("read the leases: %w", err)
		}
		next, mine := divide(s.leases, w, s.now, t.length.Milliseconds())
		if next == nil && t.unanswered {
			next = s.leases // taking the turn makes that write void
		}
		if next != nil {
			// The write may give buckets away even if we never hear that it did.
			old := t.term.Load()
			t.term.Store(&term{usable: old.usable & mine.usable, ends: old.ends})
			t.listed = true
			won, err := t.write(ctx, s.turn, next)
			if t.unanswered = err != nil; t.unanswered {
				return fmt.Errorf("write the leases: %w", err)
			} else if !won {
				continue
			}
		}
		t.listed = mine.expires != 0
		left := time.Duration(max(mine.expires-s.now, 0)) * time.Millisecond
		t.term.Store(&term{usable: mine.usable, ends: asked.Add(left)})
		return nil
	}
}

func (t *tenancy) read(ctx context.Context) (state, error) {
	query := "SELECT turn, leases, " + t.db.now + " FROM onceward_outbox_state WHERE id = 1"
	found, err := collect(ctx, t.db, query, func(rows *sql.Rows, s *state) error {
		var leases []byte
		if err := rows.Scan(&s.turn, &leases, &s.now); err != nil {
			return err
		}
		return json.Unmarshal(leases, &s.leases)
	})
	if err != nil {
		return state{}, err
	}
	if len(found) == 0 {
		return state{}, errors.New("onceward_outbox_state is empty")
	}
	return found[0], nil
}

// write reports whether it was the first to follow turn. A row that it finds
// always changes, so clientFoundRows makes no difference.
func (t *tenancy) write(ctx context.Context, turn int64, leases []lease) (won bool, err error) {
	encoded, err := json.Marshal(leases)
	if err != nil {
		return false, err
	}
	changed, err := t.db.exec(ctx, fmt.Sprintf("UPDATE onceward_outbox_state SET turn = turn + 1, leases = %s WHERE id = 1 AND turn = %d",
		sqlrow.AppendBytes(nil, encoded), turn))
	return changed == 1, err
}
