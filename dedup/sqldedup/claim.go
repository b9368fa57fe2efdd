package sqldedup

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	claimColumns = "store, scope, id, fingerprint, token, state, partition_id, log_offset, message_time, claimed_at"
	// latestTime is no earlier than any message that bore the claim's id.
	latestTime = "COALESCE(message_time, claimed_at)"

	// claimRows is the most claims in one statement. MySQL walks a statement's parse
	// tree several times, which is slow once that outgrows the processor's cache.
	// MariaDB takes a list of 1,000 ids for a subquery, and then scans, and waits for, all claims.
	claimRows = 400
)

// claimState is what became of a claimed message. The numbers are stored.
type claimState int64

const (
	stateApplied   claimState = 1
	stateParked    claimState = 2
	stateDiscarded claimState = 3
)

// claimKey is the identity of a message within a store.
type claimKey struct{ scope, id string }

func (k claimKey) compare(other claimKey) int {
	return cmp.Or(strings.Compare(k.scope, other.scope), strings.Compare(k.id, other.id))
}

// claim is a row of onceward_claims.
type claim struct {
	fingerprint dedup.Fingerprint
	token       int64
	state       claimState
	partition   int
	offset      int64
	latest      int64
	result      []byte
}

// claim locks the id of every entry, waiting for other transactions that hold
// one. It returns the claims that others committed. The remaining ids are now
// ours, marked as applied, each for the first entry that bears it.
func (t *transaction) claim(ctx context.Context, entries []*entry) (map[claimKey]claim, error) {
	// One order of locking keeps two runs that overlap from deadlocking.
	firsts := sortedFirsts(entries)
	var (
		query []byte
		// doubtful holds the entries of those statements that met an earlier claim.
		doubtful []*entry
	)
	for part := range slices.Chunk(firsts, claimRows) {
		query = t.appendInsert(query[:0], part)
		inserted, err := t.exec(ctx, string(query))
		if err != nil {
			return nil, err
		}
		if inserted != len(part) {
			doubtful = append(doubtful, part...)
		}
	}
	if doubtful == nil {
		return nil, nil
	}

	earlier, err := t.store.readClaims(ctx, t.direct.tx, doubtful,
		fmt.Sprintf(" AND token <> %d%s", t.token, t.store.dialect.forUpdate))
	if err != nil {
		return nil, err
	}
	if len(earlier) == 0 {
		return nil, fmt.Errorf("%w: onceward_claims refused an id that it does not hold", ErrSchema)
	}
	return earlier, t.noteResends(ctx, doubtful, earlier)
}

// sortedFirsts returns the first of entries with each key, in key order, and sets their latest.
func sortedFirsts(entries []*entry) []*entry {
	order := make([]int, len(entries))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(entries[a].key.compare(entries[b].key), a-b) })
	firsts := make([]*entry, 0, len(entries))
	for _, i := range order {
		e := entries[i]
		if len(firsts) == 0 || firsts[len(firsts)-1].key != e.key {
			firsts = append(firsts, e)
		}
		if first := firsts[len(firsts)-1]; e.message.Time.After(first.latest) {
			first.latest = e.message.Time
		}
	}
	return firsts
}

// noteResends raises the time of claims that newer messages have met. Otherwise
// pruning them would leave those messages above the horizon, to be applied in a replay.
func (t *transaction) noteResends(ctx context.Context, entries []*entry, earlier map[claimKey]claim) error {
	var (
		resent []*entry
		latest int64
	)
	for _, e := range entries {
		if c, claimed := earlier[e.key]; claimed && e.latest.UnixMilli() > c.latest {
			resent, latest = append(resent, e), max(latest, e.latest.UnixMilli())
		}
	}
	for scope, ids := range idsOf(resent).lists {
		where := t.store.whereIDs(scope, ids...)
		if _, err := t.exec(ctx, fmt.Sprintf("UPDATE %s SET message_time = %d%s", t.store.dialect.claims, latest, where)); err != nil {
			return err
		}
	}
	return nil
}

// readClaims returns the claims on the ids of entries. ending follows the WHERE clause.
func (s *Store) readClaims(ctx context.Context, db sqlrow.Querier, entries []*entry, ending string) (map[claimKey]claim, error) {
	claims := make(map[claimKey]claim)
	for scope, ids := range idsOf(entries).lists {
		query := "SELECT id, fingerprint, token, state, partition_id, log_offset, " + latestTime + ", result FROM " +
			s.dialect.claims + s.whereIDs(scope, ids...) + ending
		err := sqlrow.Each(ctx, db, query, func(rows *sql.Rows) error {
			var (
				id          string
				fingerprint sql.RawBytes
				c           claim
			)
			err := rows.Scan(&id, &fingerprint, &c.token, &c.state, &c.partition, &c.offset, &c.latest, &c.result)
			copy(c.fingerprint[:], fingerprint)
			claims[claimKey{scope, id}] = c
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return claims, nil
}

// appendInsert appends the statement that claims entries.
func (t *transaction) appendInsert(query []byte, entries []*entry) []byte {
	const usualRowSize = 256
	now := time.Now().UnixMilli()
	query = slices.Grow(query, usualRowSize*(len(entries)+1))
	query = append(query, t.store.dialect.insert...)
	query = append(query, " INTO onceward_claims ("+claimColumns+") VALUES "...)
	for i, e := range entries {
		if i > 0 {
			query = append(query, ',')
		}
		query = append(append(query, '('), t.store.name...)
		query = sqlrow.AppendBytes(append(query, ','), e.key.scope)
		query = sqlrow.AppendBytes(append(query, ','), e.key.id)
		query = sqlrow.AppendBytes(append(query, ','), e.fingerprint[:])
		query = sqlrow.AppendInt(query, t.token)
		query = sqlrow.AppendInt(query, int64(stateApplied))
		query = sqlrow.AppendInt(query, int64(e.message.Partition))
		query = sqlrow.AppendInt(query, e.message.Offset)
		if sent := millis(e.latest); sent.Valid {
			query = sqlrow.AppendInt(query, sent.Int64)
		} else {
			query = append(query, ",NULL"...)
		}
		query = append(sqlrow.AppendInt(query, now), ')')
	}
	return append(query, t.store.dialect.orTouchClaim...)
}

// idsByScope holds ids under their scope.
type idsByScope map[string][]string

func idsOf(entries []*entry) idsByScope {
	ids := make(idsByScope)
	for _, e := range entries {
		ids[e.key.scope] = append(ids[e.key.scope], e.key.id)
	}
	return ids
}

// lists yields as many ids of one scope at a time as suit a statement.
func (ids idsByScope) lists(yield func(scope string, ids []string) bool) {
	for _, scope := range slices.Sorted(maps.Keys(ids)) {
		for some := range slices.Chunk(ids[scope], claimRows) {
			if !yield(scope, some) {
				return
			}
		}
	}
}

func (s *Store) whereScope(scope string) string {
	return fmt.Sprintf(" WHERE store = %s AND scope = %s", s.name, sqlrow.AppendBytes(nil, scope))
}

func (s *Store) whereIDs(scope string, ids ...string) string {
	return fmt.Sprintf("%s AND id IN (%s)", s.whereScope(scope), bytesList(ids))
}

// moveClaims changes the state of those claims of entries that are in state from,
// makes them ours and new, and returns how many they were.
func (t *transaction) moveClaims(ctx context.Context, entries []*entry, from, to claimState) (int, error) {
	total := 0
	for scope, ids := range idsOf(entries).lists {
		n, err := t.exec(ctx, fmt.Sprintf("UPDATE %s SET state = %d, token = %d, claimed_at = %d%s AND state = %d",
			t.store.dialect.claims, to, t.token, time.Now().UnixMilli(), t.store.whereIDs(scope, ids...), from))
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

// dropClaims gives up claims that this transaction made.
func (t *transaction) dropClaims(ctx context.Context, entries []*entry) error {
	return t.deleteRows(ctx, "onceward_claims", entries)
}

// deleteRows deletes the rows of entries from a table that has the key of onceward_claims.
func (t *transaction) deleteRows(ctx context.Context, table string, entries []*entry) error {
	for scope, ids := range idsOf(entries).lists {
		if _, err := t.exec(ctx, t.store.dialect.deleteIDs(table, t.store.whereScope(scope), ids)); err != nil {
			return err
		}
	}
	return nil
}
