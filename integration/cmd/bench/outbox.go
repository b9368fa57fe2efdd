package main

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

const enqueueChunk = 2000

// relay is an outbox of either side.
type relay struct {
	db    database
	table string
	// enqueue adds messages to the table.
	enqueue func(context.Context, *sql.Tx, []kafka.Message) error
	// run relays until ctx ends.
	run func(ctx context.Context) error
	// sent is how many rows the brokers have acknowledged.
	sent func() int64
}

func outboxRelay(ctx context.Context, r *rig) (contest, error) {
	c, err := r.startOurs(ctx, true)
	if err != nil {
		return contest{}, err
	}
	db, err := r.newDatabase(ctx)
	if err != nil {
		return contest{}, err
	}
	box, err := outbox.MySQL(ctx, db.DB, outbox.Config{})
	if err != nil {
		return contest{}, err
	}
	ours := func(ctx context.Context, r run) ([]float64, error) {
		p, err := producer.New(producer.Config{Brokers: c.addrs})
		if err != nil {
			return nil, err
		}
		running := box.Relay(p)
		figures, err := relay{
			db: db, table: "onceward_outbox", run: running.Run, sent: func() int64 { return running.Stats().Sent },
			enqueue: func(ctx context.Context, tx *sql.Tx, messages []kafka.Message) error {
				return outbox.Enqueue(ctx, tx, messages...)
			},
		}.measure(ctx, c, r)
		return figures, errors.Join(err, p.Close())
	}
	return contest{
		work: "a backlog of 256-byte rows in MySQL, sent with their ids in the order of each key, acks=all, and deleted",
		// In a short run a relay with a few large transactions ends before MySQL begins to purge its rows.
		size: r.sized(120_000), ours: ours, peer: byPolling(c, db),
	}, nil
}

// measure times a backlog from the relay's start until the table is empty, and reads the topic back.
func (rl relay) measure(ctx context.Context, c *cluster, r run) ([]float64, error) {
	return c.withTopic(ctx, func(t topic) ([]float64, error) {
		if err := rl.fill(ctx, t.name, r.size); err != nil {
			return nil, err
		}
		var took time.Duration
		err := profiled(r.profile, func() error {
			running, stop := context.WithCancel(ctx)
			group, running := errgroup.WithContext(running)
			began := time.Now()
			group.Go(func() error { return rl.run(running) })
			err := rl.awaitEmpty(running, r.size)
			took = time.Since(began)
			stop()
			return errors.Join(err, group.Wait())
		})
		if err != nil {
			return nil, err
		}
		return perSecond(r.size, took), t.checkRecords(ctx, r.size)
	})
}

func (rl relay) fill(ctx context.Context, topic string, n int) error {
	// Rows that an earlier run deleted would have to be passed over.
	if err := rl.db.run(ctx, "TRUNCATE "+rl.table); err != nil {
		return err
	}
	messages := make([]kafka.Message, n)
	for i := range messages {
		key, value := blankRecord()
		stamp(key, value, i)
		messages[i] = kafka.Message{Topic: topic, Key: key, Value: value}
	}
	for chunk := range slices.Chunk(messages, enqueueChunk) {
		if err := rl.db.inTransaction(ctx, func(tx *sql.Tx) error { return rl.enqueue(ctx, tx, chunk) }); err != nil {
			return err
		}
	}
	return nil
}

// awaitEmpty leaves the database alone until all is sent, and looks from the end of the table, which empties last.
func (rl relay) awaitEmpty(ctx context.Context, n int) error {
	tick := time.NewTicker(2 * time.Millisecond)
	defer tick.Stop()
	for left := true; left; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if rl.sent() >= int64(n) {
			if err := rl.db.QueryRowContext(ctx, "SELECT MAX(seq) IS NOT NULL FROM "+rl.table).Scan(&left); err != nil {
				return err
			}
		}
	}
	return nil
}
