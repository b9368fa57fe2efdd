package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"
)

type pollingTuning struct {
	// Each of the Pollers has its own share of the keys, or a key's rows would overtake each other.
	Pollers, Rows int
	BatchTimeout  time.Duration
}

// byPolling is the usual relay: lock some rows, send them, delete them, commit.
func byPolling(c *cluster, db database) tuner {
	peer := func(t pollingTuning) trial {
		return func(ctx context.Context, r run) ([]float64, error) {
			// With a partition for each share, pollers need no second index and never meet.
			err := db.run(ctx, "DROP TABLE IF EXISTS polled", `CREATE TABLE polled (seq BIGINT NOT NULL AUTO_INCREMENT, share TINYINT NOT NULL,
				id VARBINARY(64) NOT NULL, topic VARBINARY(249) NOT NULL, message_key BLOB, payload MEDIUMBLOB, PRIMARY KEY (seq, share))
				PARTITION BY HASH (share) PARTITIONS `+strconv.Itoa(t.Pollers))
			if err != nil {
				return nil, err
			}
			transport := new(kafka.Transport)
			defer transport.CloseIdleConnections()
			p := &poller{pollingTuning: t, db: db, writer: &kafka.Writer{
				Addr: kafka.TCP(c.addrs...), Transport: transport, Balancer: kafka.Murmur2Balancer{},
				RequiredAcks: kafka.RequireAll, BatchSize: t.Rows, BatchBytes: 1_000_000, BatchTimeout: t.BatchTimeout,
			}}
			figures, err := relay{db: db, table: "polled", enqueue: p.enqueue, run: p.run, sent: p.sent.Load}.measure(ctx, c, r)
			return figures, errors.Join(err, p.writer.Close())
		}
	}
	return search(pollingTuning{Pollers: 2, Rows: 2000, BatchTimeout: time.Millisecond}, peer,
		vary(func(t *pollingTuning) *int { return &t.Pollers }, 1, 4, 8),
		vary(func(t *pollingTuning) *int { return &t.Rows }, 500, 5000),
		vary(func(t *pollingTuning) *time.Duration { return &t.BatchTimeout }, 5*time.Millisecond))
}

type poller struct {
	pollingTuning
	db     database
	writer *kafka.Writer
	sent   atomic.Int64
}

func (p *poller) enqueue(ctx context.Context, tx *sql.Tx, messages []kafka.Message) error {
	insert := []byte("INSERT INTO polled (share, id, topic, message_key, payload) VALUES ")
	for _, m := range messages {
		insert = fmt.Appendf(insert, "(%d,'%s',x'%x',x'%x',x'%x'),", int(binary.BigEndian.Uint16(m.Key))%p.Pollers, rand.Text(), m.Topic, m.Key, m.Value)
	}
	_, err := tx.ExecContext(ctx, string(insert[:len(insert)-1]))
	return err
}

// run returns once the table is empty, so idle polls cost the peer nothing.
func (p *poller) run(ctx context.Context) error {
	var group errgroup.Group
	for share := range p.Pollers {
		group.Go(func() (err error) {
			// The last commit must not be cut short by the end of the run.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runLimit)
			defer cancel()
			for more := true; more && err == nil; {
				err = p.db.inTransaction(ctx, func(tx *sql.Tx) (err error) {
					more, err = p.poll(ctx, tx, share)
					return err
				})
			}
			return err
		})
	}
	return group.Wait()
}

func (p *poller) poll(ctx context.Context, tx *sql.Tx, share int) (more bool, err error) {
	rows, err := tx.QueryContext(ctx, fmt.Sprintf(
		"SELECT seq, id, topic, message_key, payload FROM polled PARTITION (p%d) ORDER BY seq LIMIT %d FOR UPDATE SKIP LOCKED", share, p.Rows))
	if err != nil {
		return false, err
	}
	defer func() { _ = rows.Close() }()
	messages := make([]kafka.Message, 0, p.Rows)
	remove := fmt.Appendf(nil, "DELETE FROM polled PARTITION (p%d) WHERE seq IN (", share)
	for rows.Next() {
		var seq int64
		m := kafka.Message{Headers: []kafka.Header{{Key: idHeader}}}
		if err := rows.Scan(&seq, &m.Headers[0].Value, &m.Topic, &m.Key, &m.Value); err != nil {
			return false, err
		}
		messages, remove = append(messages, m), append(strconv.AppendInt(remove, seq, 10), ',')
	}
	if err := rows.Err(); err != nil || len(messages) == 0 {
		return false, err
	}
	// The rows are deleted while they travel. Only the commit has to wait for the brokers.
	var group errgroup.Group
	group.Go(func() error { return p.writer.WriteMessages(ctx, messages...) })
	_, err = tx.ExecContext(ctx, string(remove[:len(remove)-1])+")")
	if err = errors.Join(err, group.Wait()); err == nil {
		p.sent.Add(int64(len(messages)))
	}
	return len(messages) == p.Rows, err
}
