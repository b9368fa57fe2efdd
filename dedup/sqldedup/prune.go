package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqlrow"
)

// pruneRows is the most claims that one step looks at, and so the most that it deletes.
const pruneRows = 1000

// Retention walks the claims in key order. An index by age would find the old
// ones sooner, but would cost every message a second random write.
//
// A resend may be stamped up to one Retention after the first copy, and wait in
// the log for any time. So that is how far a horizon must lie beyond a deleted
// claim. Keeping claims for two Retentions leaves it one behind the present.

// step is one page of that walk.
type step struct {
	// next is where the following step begins. It is the zero key after the last.
	next claimKey
	// cutoff is the time, in milliseconds, before which a claim is old.
	cutoff int64
	// old holds the ids to delete in each scope, and latest the time of their newest message.
	old    idsByScope
	latest map[string]int64
	// dismissed, in the last step, is from findDismissed.
	dismissed []byte
}

// Prune deletes now all the ids that are older than twice Config.Retention, in the
// same small steps as Do and consumer.Run take by themselves, and returns how many
// they were. With no Retention it deletes nothing.
func (s *Store) Prune(ctx context.Context) (deleted int, err error) {
	if s.config.Retention == 0 {
		return 0, nil
	}
	failed := func(err error) error { return fmt.Errorf("sqldedup: prune: %w: %w", dedup.ErrUnavailable, err) }
	if _, _, err := s.recordRetention(ctx); err != nil {
		return 0, failed(err)
	}
	for after := (claimKey{}); ; {
		st, err := s.planStep(ctx, after)
		n := 0
		if err == nil && (len(st.old) > 0 || st.dismissed != nil) {
			err = s.transact(ctx, func(t *transaction) (err error) {
				n, err = t.takeStep(ctx, st)
				return err
			})
		}
		if err != nil {
			return deleted, failed(err)
		}
		if deleted, after = deleted+n, st.next; st.isLast() {
			return deleted, nil
		}
	}
}

func (st step) isLast() bool { return st.next == claimKey{} }

// planStep reads the claims that follow after, and locks none. A message from the
// future keeps its claim, or the horizon would come to cover new messages.
func (s *Store) planStep(ctx context.Context, after claimKey) (st step, err error) {
	scope := sqlrow.AppendBytes(nil, after.scope)
	cutoff := time.Now().UnixMilli() - 2*s.config.Retention.Milliseconds()
	err = s.alone(ctx, func(conn *sql.Conn) error {
		st = step{cutoff: cutoff, old: make(idsByScope), latest: make(map[string]int64)}
		seen := 0
		// No one way to write "after this pair" is a range of the index in every database.
		for _, where := range []string{
			fmt.Sprintf("scope = %s AND id > %s", scope, sqlrow.AppendBytes(nil, after.id)), fmt.Sprintf("scope > %s", scope),
		} {
			query := fmt.Sprintf("SELECT scope, id, %s, claimed_at, state FROM %s WHERE store = %s AND %s ORDER BY scope, id LIMIT %d",
				latestTime, s.dialect.claims, s.name, where, pruneRows-seen)
			err := sqlrow.Each(ctx, conn, query, func(rows *sql.Rows) error {
				seen++
				return st.scan(rows)
			})
			if err != nil || seen == pruneRows {
				return err
			}
		}
		st.next = claimKey{}
		st.dismissed, err = s.findDismissed(ctx, conn, cutoff)
		return err
	})
	return st, err
}

func (st *step) scan(rows *sql.Rows) error {
	var (
		latest, claimedAt int64
		state             claimState
	)
	if err := rows.Scan(&st.next.scope, &st.next.id, &latest, &claimedAt, &state); err != nil {
		return err
	}
	if scope := st.next.scope; state != stateParked && max(latest, claimedAt) < st.cutoff {
		st.old[scope] = append(st.old[scope], st.next.id)
		st.latest[scope] = max(st.latest[scope], latest)
	}
	return nil
}

// takeStep deletes those of st's claims that are still old. The horizons rise in
// the same commit, and are locked last, as a handler's transaction may read them last.
func (t *transaction) takeStep(ctx context.Context, st step) (deleted int, err error) {
	s := t.store
	for scope, ids := range st.old.lists {
		n, err := t.exec(ctx, fmt.Sprintf("%s AND state <> %d AND claimed_at < %d AND %s <= %d",
			s.dialect.deleteIDs("onceward_claims", s.whereScope(scope), ids), stateParked, st.cutoff, latestTime, st.latest[scope]))
		if err != nil {
			return 0, err
		}
		deleted += n
	}
	for _, scope := range slices.Sorted(maps.Keys(st.old)) {
		if err := t.raiseHorizon(ctx, scope, st.latest[scope]+s.config.Retention.Milliseconds()); err != nil {
			return 0, err
		}
	}
	if st.dismissed != nil {
		_, err = t.exec(ctx, fmt.Sprintf("DELETE FROM onceward_conflicts WHERE seq IN (%s)", st.dismissed[1:]))
	}
	return deleted, err
}
