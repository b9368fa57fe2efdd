package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

func dedupCost(ctx context.Context, r *rig) (contest, error) {
	ours, peer, store, err := r.newLedgers(ctx, paymentBooks(accounts))
	if err != nil {
		return contest{}, err
	}
	// Storing ids takes most of this row's time, so their number shrinks twice.
	thousands := r.sized(r.sized(10_000))
	if err := storeIDs(ctx, ours, thousands); err != nil {
		return contest{}, fmt.Errorf("store ids: %w", err)
	}
	guarded := store.BatchHandler(func(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
		return payAll(ctx, tx, fresh)
	})
	return contest{
		work: fmt.Sprintf("a batch handler with one insert and one upsert; random ids, among %d that are stored", thousands*1000),
		size: r.sized(40_000),
		ours: ours.trial(byConsumer(guarded)),
		peer: search(consumer.Pace{MaxRun: 2000, Workers: 2},
			func(pace consumer.Pace) trial { return peer.trial(byConsumer(unguarded{db: peer.db, pace: pace})) },
			vary(func(p *consumer.Pace) *int { return &p.MaxRun }, 500, 4096),
			vary(func(p *consumer.Pace) *int { return &p.Workers }, 1, 4, 8)),
	}, nil
}

// storeIDs spreads claims evenly over all possible ids, so that each new one
// falls on some other page. It writes the store's table itself, in key order, as that is far quicker.
func storeIDs(ctx context.Context, l ledger, thousands int) error {
	const loaders, chunk = 2, 100
	err := l.db.run(ctx, "CREATE TABLE thousand (n BIGINT UNSIGNED PRIMARY KEY) SELECT id AS n FROM accounts",
		// The server is thrown away after a crash anyway.
		"ALTER INSTANCE DISABLE INNODB REDO_LOG")
	if err != nil {
		return err
	}
	gap := math.MaxUint64 / uint64(thousands*1000)
	var group errgroup.Group
	for loader := range loaders {
		group.Go(func() error {
			config := l.db.config.Clone()
			config.Params = map[string]string{"sql_log_bin": "0"}
			for from, end := thousands*loader/loaders, thousands*(loader+1)/loaders; from < end; from += chunk {
				err := execOnce(ctx, config.FormatDSN(), fmt.Sprintf(`INSERT INTO onceward_claims
					(store, scope, id, fingerprint, token, state, partition_id, log_offset, message_time, claimed_at)
					SELECT '%s', '%s', CONCAT(LPAD(LOWER(HEX(((a.n + %d) * 1000 + b.n) * %d)), 16, '0'), '0123456789abcdef'), '', 1, 1, 0, b.n, 1, 1
					FROM thousand a STRAIGHT_JOIN thousand b WHERE a.n < %d ORDER BY a.n, b.n`, storeName, l.stream.name, from, gap, min(chunk, end-from)))
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	// Enabling the log writes every page out, so none of this is left for the rounds.
	if err := errors.Join(group.Wait(), l.db.run(ctx, "ALTER INSTANCE ENABLE INNODB REDO_LOG")); err != nil {
		return err
	}
	return l.db.check(ctx, map[string]tally{"SELECT 'ids', COUNT(*) FROM onceward_claims": {"ids": int64(thousands) * 1000}})
}

// payAll sorts the accounts against deadlocks.
func payAll(ctx context.Context, tx outbox.Tx, messages []*consumer.Message) error {
	insert, sums := []byte("INSERT INTO payments (id, account, cents) VALUES "), map[int64]int64{}
	for _, m := range messages {
		var p payment
		if err := json.Unmarshal(m.Value, &p); err != nil {
			return err
		}
		insert = fmt.Appendf(insert, "(x'%x',%d,%d),", m.ID(), p.Account, p.Cents)
		sums[p.Account] += p.Cents
	}
	if _, err := tx.ExecContext(ctx, string(insert[:len(insert)-1])); err != nil {
		return err
	}
	upsert := []byte("INSERT INTO accounts VALUES ")
	for _, account := range slices.Sorted(maps.Keys(sums)) {
		upsert = fmt.Appendf(upsert, "(%d,%d),", account, sums[account])
	}
	_, err := tx.ExecContext(ctx, string(upsert[:len(upsert)-1])+" ON DUPLICATE KEY UPDATE cents = cents + VALUES(cents)")
	return err
}

// unguarded gives each run a transaction, and would apply a resent message again.
type unguarded struct {
	// HandlerFunc is nil, and lends the methods that have nothing to do.
	consumer.HandlerFunc
	db   database
	pace consumer.Pace
}

func (u unguarded) Pace() consumer.Pace { return u.pace }

func (u unguarded) Handle(ctx context.Context, run []*consumer.Message) []error {
	if err := u.db.inTransaction(ctx, func(tx *sql.Tx) error { return payAll(ctx, tx, run) }); err != nil {
		return slices.Repeat([]error{err}, len(run))
	}
	return nil
}
