package main

import (
	"context"
	"errors"

	"github.com/onceward/onceward/dedup/sqldedup"
)

const storeName = "bench"

// books is a kind of message, and the tables in which it takes effect.
type books struct {
	schema []string
	// reset puts the tables back as they were before the first run.
	reset []string
	// backlog returns messages with fresh ids, and what queries must return after them.
	backlog func(n int) ([]message, map[string]tally)
}

// ledger is one side's stream and database.
type ledger struct {
	books
	stream stream
	db     database
}

// newLedgers also opens our store, which lasts for the row as it would in a service.
func (r *rig) newLedgers(ctx context.Context, b books) (ours, peer ledger, store *sqldedup.Store, err error) {
	ours.books, peer.books = b, b
	if ours.stream, peer.stream, err = r.newStreams(ctx); err != nil {
		return ours, peer, nil, err
	}
	if ours.db, err = r.newDatabase(ctx, b.schema...); err != nil {
		return ours, peer, nil, err
	}
	if peer.db, err = r.newDatabase(ctx, append([]string{seenTable}, b.schema...)...); err != nil {
		return ours, peer, nil, err
	}
	store, err = sqldedup.MySQL(ctx, ours.db.DB, sqldedup.Config{Name: storeName})
	return ours, peer, store, err
}

// trial drains a backlog into the tables, and reads them back.
func (l ledger) trial(consume consumption) trial {
	return func(ctx context.Context, r run) ([]float64, error) {
		if err := l.db.run(ctx, l.reset...); err != nil {
			return nil, err
		}
		messages, want := l.backlog(r.size)
		figures, err := l.stream.drain(ctx, messages, r.profile, consume)
		if err != nil {
			return nil, errors.Join(err, l.stream.crashed())
		}
		return figures, l.db.check(ctx, want)
	}
}
