package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/cluster"
)

const (
	partitions = 8
	consumers  = 2
	// stallPatience is how long a run may go without progress before it gives up.
	stallPatience = 45 * time.Second
)

// shop is one run of the program.
type shop struct {
	options
	stderr   io.Writer
	handler  func(*database) consumer.Handler
	patience time.Duration

	// Faults make the libraries warn as a matter of course, so warnings are not
	// shown. The latest is kept, to explain a stall.
	logger  *slog.Logger
	warning lastLine

	db       *database
	mailer   mailer
	mailed   atomic.Int64        // rises as long as the mailer makes progress
	embedded *brokertest.Cluster // nil with --brokers
	tickets  *tickets
	faults   faults
}

func newShop(opts options, stderr io.Writer) *shop {
	s := &shop{options: opts, stderr: stderr, handler: (*database).exactlyOnce, patience: stallPatience}
	s.logger = slog.New(slog.NewTextHandler(&s.warning, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return s
}

// run takes the input through to the tables and audits them. An error means
// that there is no verdict.
func (s *shop) run(ctx context.Context, in input) (r report, err error) {
	dir, release, err := claimDir(ctx, s.dir)
	if err != nil {
		return r, fmt.Errorf("--dir: %w", err)
	}
	defer func() { err = errors.Join(err, release()) }()
	if s.db, err = openDatabase(ctx, dir, s.mysql, s.logger); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, s.db.close()) }()
	if s.mailer, err = openMailer(ctx, s.db, s.redis, s.logger); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, s.mailer.close()) }()
	// The brokers come before the book: a mistyped address must not leave orders accepted.
	if err := s.openBrokers(ctx, dir); err != nil {
		return r, err
	}
	if s.embedded != nil {
		defer func() { err = errors.Join(err, s.embedded.Close()) }()
	}

	book, orders, rejected, err := s.accept(ctx, in)
	if err != nil {
		return r, fmt.Errorf("%s: %w", s.db.label, err)
	}
	fmt.Fprintf(s.stderr, "Sending %s orders to topic %s, for %s\n", grouped(len(orders)), s.db.topic, s.db.label)
	if err := s.trade(ctx, orders); err != nil {
		return r, err
	}
	got, err := s.db.readFigures(ctx)
	if err != nil {
		return r, fmt.Errorf("%s: %w", s.db.label, err)
	}
	confirmed, err := s.mailer.sent(ctx)
	if err != nil {
		return r, fmt.Errorf("read the confirmations: %w", err)
	}
	for _, id := range confirmed {
		got.confirmed[id]++
	}

	r = report{audit: compare(expect(book.orders), got), earlier: book.saved, rejected: rejected}
	r.sent = len(expect(orders).orders)
	r.resent = s.tickets.progress().issued - r.sent
	r.kills, r.crashes, r.mailerCrashes = s.faults.kills.Load(), s.faults.consumers.count.Load(), s.faults.mailers.count.Load()
	r.storeStopped, r.mailerStopped = s.db.store.Stats().Duplicates, s.mailer.stats().Duplicates
	if r.embedded = s.embedded != nil; r.embedded {
		stats := s.embedded.Stats()
		r.dropped, r.brokerStopped = stats.DroppedAcks, stats.DuplicateRecords
	}
	return r, nil
}

// claimDir makes the folder and locks it, or makes a temporary one if dir is empty.
func claimDir(ctx context.Context, dir string) (claimed string, release func() error, err error) {
	if dir == "" {
		dir, err = os.MkdirTemp("", "onceward-shop-")
		return dir, func() error { return os.RemoveAll(dir) }, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "shop.lock"))
	// A run that was killed a moment ago may not have let go yet.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err = lock.TryLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("another run is using %q", dir)
	}
	return dir, lock.Close, err
}

func (s *shop) openBrokers(ctx context.Context, dir string) (err error) {
	if len(s.brokers) > 0 {
		if err := s.createTopics(ctx, connectTimeout); err != nil {
			return fmt.Errorf("--brokers: %w", err)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	if s.embedded, err = brokertest.Start(ctx, broker.Config{Dir: filepath.Join(dir, "broker"), Logger: s.logger}); err != nil {
		return fmt.Errorf("start the embedded brokers: %w", err)
	}
	s.brokers = s.embedded.Addrs()
	if err := s.createTopics(ctx, s.patience); err != nil {
		return errors.Join(err, s.embedded.Close())
	}
	return nil
}

func (s *shop) createTopics(ctx context.Context, patience time.Duration) error {
	client, err := cluster.New(s.brokers, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := client.CreateTopic(ctx, s.db.topic, partitions); err != nil {
		return err
	}
	return client.CreateTopic(ctx, s.db.confirmationTopic(), partitions)
}

// accept enters the input in the book, reports its bad lines, and returns the orders to send.
func (s *shop) accept(ctx context.Context, in input) (b *book, orders []entry, rejected int, err error) {
	if b, err = s.db.loadBook(ctx); err != nil {
		return nil, nil, 0, err
	}
	applied, err := s.db.readFigures(ctx)
	if err != nil {
		return nil, nil, 0, err
	}
	in = b.admit(in)
	for _, bad := range in.rejected {
		fmt.Fprintf(s.stderr, "line %d: %v\n", bad.line, bad.reason)
	}
	return b, slices.Concat(b.unfinished(applied, in), in.orders), len(in.rejected), s.db.saveBook(ctx, b)
}

// trade returns nil once the consumers have handled all that was sent, and the mailer all that came of it.
func (s *shop) trade(ctx context.Context, orders []entry) error {
	rounds := plan(orders, s.chaos)
	s.tickets = newTickets(rounds)
	s.faults.mailers.due.Store(s.chaos)
	tasks, ctx := errgroup.WithContext(ctx)
	open, closeShop := context.WithCancel(ctx)
	defer closeShop()
	handler := s.handler(s.db)
	for range consumers {
		tasks.Go(func() error {
			return s.keepConsuming(open, s.db.topic, func(life *lifeline) consumer.Handler { return observed{handler, s, life} })
		})
	}
	tasks.Go(func() error { return s.relay(open) })
	tasks.Go(func() error {
		return s.keepConsuming(open, s.db.confirmationTopic(), func(life *lifeline) consumer.Handler { return mailing{s.mailer.handler, s, life} })
	})
	tasks.Go(func() error { return s.watch(open) })
	tasks.Go(func() error {
		err := s.sendAll(open, rounds)
		if err == nil {
			err = s.awaitConfirmations(open)
		}
		if err == nil {
			closeShop()
		}
		return err
	})
	return tasks.Wait()
}
