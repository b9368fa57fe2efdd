package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqlrow"
)

// errExpired is why a message that a horizon covers is parked.
var errExpired = fmt.Errorf("%w: discard it if so, and else retry it", dedup.ErrExpired)

const horizonColumns = "store, scope, message_time"

var errHorizonRose = errors.New("ids were pruned during the transaction")

// horizons holds, for each scope that has lost claims to retention, the latest time
// that a copy of their messages can bear. A horizon rises no later than those claims
// go, so whoever claims an id and then reads the horizon cannot miss both.
type horizons map[string]int64

// cover reports whether e's claim may have been pruned. That is so for any
// message without a time, once anything was.
func (h horizons) cover(e *entry) bool {
	horizon, pruned := h[e.key.scope]
	return pruned && e.message.Time.UnixMilli() <= horizon
}

// readHorizons returns those of the scopes among entries. ending follows the WHERE clause.
func (s *Store) readHorizons(ctx context.Context, db sqlrow.Querier, entries []*entry, ending string) (horizons, error) {
	var scopes []string
	for _, e := range entries {
		if !slices.Contains(scopes, e.key.scope) {
			scopes = append(scopes, e.key.scope)
		}
	}
	found := make(horizons)
	query := fmt.Sprintf("SELECT scope, message_time FROM onceward_horizons WHERE store = %s AND scope IN (%s)%s",
		s.name, bytesList(scopes), ending)
	return found, sqlrow.Each(ctx, db, query, func(rows *sql.Rows) error {
		var (
			scope   string
			horizon int64
		)
		err := rows.Scan(&scope, &horizon)
		found[scope] = horizon
		return err
	})
}

// expire sets the cause of those entries that a horizon covers, so that they are
// not applied should they have no claim. It reports whether that is news for any.
func (s *Store) expire(ctx context.Context, db sqlrow.Querier, entries []*entry, ending string) (news bool, err error) {
	pruned, err := s.readHorizons(ctx, db, entries, ending)
	if err != nil {
		return false, err
	}
	for _, e := range entries {
		if pruned.cover(e) && !errors.Is(e.cause, errExpired) {
			e.cause, e.mayBeCopy, news = consumer.Permanent(errors.Join(errExpired, e.cause)), true, true
		}
	}
	return news, nil
}

// checkHorizons returns errHorizonRose if any of entries has expired unnoticed.
func (t *transaction) checkHorizons(ctx context.Context, entries []*entry) error {
	news, err := t.store.expire(ctx, t.direct.tx, entries, "")
	if news {
		return errHorizonRose
	}
	return err
}

func (t *transaction) raiseHorizon(ctx context.Context, scope string, to int64) error {
	s, literal := t.store, sqlrow.AppendBytes(nil, scope)
	_, err := t.exec(ctx, fmt.Sprintf("INSERT INTO onceward_horizons (%s) VALUES (%s,%s,%d)%s",
		horizonColumns, s.name, literal, to, s.dialect.orLock))
	if err == nil {
		_, err = t.exec(ctx, fmt.Sprintf("UPDATE onceward_horizons SET message_time = %d WHERE store = %s AND scope = %s AND message_time < %[1]d",
			to, s.name, literal))
	}
	return err
}
