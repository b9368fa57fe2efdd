package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

const (
	// sendHeader names a send. It cannot be in the value, on which resends must agree.
	sendHeader = "send"
	// burstInterval is the mean time between two bursts or transactions of a producer.
	burstInterval = 400 * time.Millisecond
	clickBytes    = 8 << 10
)

var errChangedMind = errors.New("rolled back on purpose")

// source makes up the messages of one client, and records them.
type source struct {
	*worker
	*rand.Rand
	name  string
	count int
}

func (w *worker) source(name string) *source {
	return &source{worker: w, Rand: w.random(name), name: name}
}

func (s *source) next() string {
	s.count++
	return fmt.Sprintf("%s/%d", s.name, s.count)
}

// bursts yields how many messages are due, at uneven intervals. It does not make
// up for the time that its caller takes.
func (s *source) bursts(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		for {
			wait := time.Duration(s.Int64N(int64(2 * burstInterval)))
			if !pause(ctx, wait) || !yield(int(wait.Seconds()*s.Rate+s.Float64())) {
				return
			}
		}
	}
}

// prepare records e as a send, of a new order unless it names one.
func (s *source) prepare(e history.Event) (history.Event, kafka.Message) {
	e.Kind, e.Client, e.Value = history.Send, s.name, s.next()
	if e.Order == "" {
		e.Order = e.Value
	}
	e.Key = fmt.Sprintf("customer-%d", hash(e.Order)%keys)
	s.record(e)
	return e, producer.WithID(kafka.Message{
		Topic: e.Topic, Key: []byte(e.Key), Value: append([]byte(e.Order), make([]byte, s.Padding)...),
		Headers: []kafka.Header{{Key: sendHeader, Value: []byte(e.Value)}},
	}, e.Order)
}

// settle records the result of a send. The offset of stored may be -1.
func (s *source) settle(sent history.Event, stored kafka.Message, err error) {
	e := history.Event{Kind: history.Ack, Client: s.name, Value: sent.Value}
	switch {
	case err == nil:
		e.Topic, e.Partition, e.Offset = stored.Topic, stored.Partition, stored.Offset
	case errors.Is(err, producer.ErrOutcomeUnknown):
		e.Kind, e.Note = history.Doubt, err.Error()
	default:
		e.Kind, e.Note = history.Fail, err.Error()
	}
	s.record(e)
	if err == nil && sent.Txn == "" {
		s.done.Add(1)
	}
}

type asyncSend func(context.Context, kafka.Message, func(kafka.Message, error)) error

func (s *source) queue(ctx context.Context, send asyncSend, e history.Event) (order string) {
	sent, msg := s.prepare(e)
	settle := func(stored kafka.Message, err error) {
		s.queued.Add(-1)
		s.settle(sent, stored, err)
	}
	s.queued.Add(1)
	if err := send(ctx, msg, settle); err != nil {
		settle(msg, err)
	}
	return sent.Order
}

func (w *worker) producer(transactionalID string) (*producer.Producer, error) {
	config := producer.Config{
		Brokers: w.Brokers, Dialer: w.dialer(), RequestTimeout: requestTimeout, CloseTimeout: drainTimeout,
		Compression: kafka.Compression(w.random(w.client).IntN(int(kafka.Zstd) + 1)),
	}
	if w.Clicks || w.Padding > 0 {
		config.Compression = 0 // the bytes are there to take room
	}
	if transactionalID != "" {
		config.TransactionalID, config.TransactionTimeout = transactionalID, transactionTimeout
	}
	return producer.New(config)
}

// finish closes a client, which may well have work left that a fault holds up.
func finish(client interface{ Close() error }) {
	if err := client.Close(); err != nil {
		slog.Warn("close", "error", err)
	}
}

func (w *worker) send(ctx context.Context) error {
	p, err := w.producer("")
	if err != nil {
		return err
	}
	defer finish(p)
	var hasty sync.WaitGroup
	defer hasty.Wait()
	hasty.Go(func() { w.source(w.client+"h").sendHastily(ctx, p) })

	s := w.source(w.client)
	var recent [64]string
	for due := range s.bursts(ctx) {
		for ; due > 0 && ctx.Err() == nil; due-- {
			e, slot := history.Event{Topic: ordersTopic}, &recent[s.IntN(len(recent))]
			if s.IntN(10) == 0 {
				e.Order = *slot
			}
			*slot = s.queue(ctx, p.SendAsync, e)
			if s.IntN(8) == 0 {
				pause(ctx, time.Millisecond) // so that several batches are in flight
			}
		}
		if w.Clicks {
			if err := p.SendAsync(ctx, kafka.Message{Topic: clicksTopic, Value: make([]byte, clickBytes)}, nil); err != nil {
				slog.Warn("click", "error", err)
			}
		}
	}
	return nil
}

// sendHastily gives up on each send soon, and sends that order again.
func (s *source) sendHastily(ctx context.Context, p *producer.Producer) {
	e := history.Event{Topic: ordersTopic}
	for range s.bursts(ctx) {
		sent, msg := s.prepare(e)
		brief, cancel := context.WithTimeout(ctx, 100*time.Microsecond<<s.IntN(13))
		err := p.Send(brief, msg)
		cancel()
		s.settle(sent, kafka.Message{}, err)
		if e.Order = ""; err != nil {
			e.Order = sent.Order
		}
	}
}

func (s *source) conclude(txn string, err error, unknown bool) {
	switch {
	case err == nil:
		s.record(history.Event{Kind: history.Commit, Txn: txn})
		s.done.Add(1)
	case !unknown:
		s.record(history.Event{Kind: history.Abort, Txn: txn, Note: err.Error()})
	}
}

func (w *worker) transact(ctx context.Context) error {
	p, err := w.producer(w.Name)
	if err != nil {
		return err
	}
	defer finish(p)
	s := w.source(w.client)
	for due := range s.bursts(ctx) {
		txn, limit := s.next(), time.Minute
		if s.IntN(5) == 0 {
			limit = time.Millisecond << s.IntN(10)
		}
		bounded, cancel := context.WithTimeout(ctx, limit)
		err := p.Transact(bounded, func(tx *producer.Tx) error {
			for range due {
				s.queue(bounded, tx.SendAsync, history.Event{Topic: ordersTopic, Txn: txn})
			}
			pause(bounded, time.Duration(s.IntN(100))*time.Millisecond) // for faults to find it open
			if s.IntN(5) == 0 {
				return errChangedMind
			}
			s.record(history.Event{Kind: history.Prepare, Txn: txn})
			return nil
		})
		cancel()
		s.conclude(txn, err, errors.Is(err, producer.ErrOutcomeUnknown))
		if errors.Is(err, producer.ErrFenced) {
			return err
		}
	}
	return nil
}

func (w *worker) checkOut(ctx context.Context) error {
	db, err := w.Stores.openSQL()
	if err != nil {
		return err
	}
	defer finish(db)
	s := w.source(w.client)
	for due := range s.bursts(ctx) {
		txn := s.next()
		asked, err := s.enqueue(ctx, db, txn, due)
		s.conclude(txn, err, asked)
	}
	return nil
}

// enqueue also reports whether it asked the database to commit.
func (s *source) enqueue(ctx context.Context, db *sql.DB, txn string, count int) (bool, error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback() }() // which fails after a commit
	messages := make([]kafka.Message, count)
	for i := range messages {
		_, messages[i] = s.prepare(history.Event{Topic: eventsTopic, Txn: txn, Relayed: true})
	}
	if err := outbox.Enqueue(ctx, tx, messages...); err != nil {
		return false, err
	}
	if s.IntN(10) == 0 {
		return false, errChangedMind
	}
	s.record(history.Event{Kind: history.Prepare, Txn: txn})
	return true, tx.Commit()
}

func (w *worker) relay(ctx context.Context) error {
	db, err := w.Stores.openSQL()
	if err != nil {
		return err
	}
	defer finish(db)
	box, err := insist(ctx, func() (*outbox.Outbox, error) { return w.Stores.outbox(ctx, db) })
	if err != nil {
		return err
	}
	p, err := w.producer("")
	if err != nil {
		return err
	}
	defer finish(p)
	return box.Relay(p).Run(ctx)
}
