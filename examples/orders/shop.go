package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/console"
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

	db        *database
	mailer    mailer
	moved     atomic.Int64        // rises as long as the run makes progress
	embedded  *brokertest.Cluster // nil with --brokers
	tickets   *tickets
	committed map[string]map[int]int64 // by topic and partition, as far as awaitCommitted has seen
	stranded  []entry                  // see findStranded
	faults    faults
	site      *site // nil until --serve has opened it
}

func newShop(opts options, stderr io.Writer) *shop {
	s := &shop{options: opts, stderr: stderr, handler: (*database).exactlyOnce, patience: stallPatience, committed: map[string]map[int]int64{}}
	s.logger = slog.New(slog.NewTextHandler(&s.warning, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return s
}

// run takes the input through to the tables and audits them. An error means
// that there is no verdict.
func (s *shop) run(ctx context.Context, in input) (r report, err error) {
	var listener net.Listener
	if s.serve != "" {
		if listener, err = console.Listen(s.serve); err != nil {
			return r, fmt.Errorf("--serve: %w", err)
		}
		defer func() { _ = listener.Close() }() // serving closes it too
	}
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
	if listener == nil || len(orders) > 0 {
		fmt.Fprintf(s.stderr, "Sending %s orders to topic %s, for %s\n", grouped(len(orders)), s.db.topic, s.db.label)
	}
	admitted := len(book.orders)
	if listener == nil {
		err = s.sendBatch(ctx, orders)
	} else {
		err = s.stayOpen(ctx, listener, book, orders)
		ctx = context.WithoutCancel(ctx)
	}
	if err == nil {
		r, err = s.takeStock(ctx, book)
	}
	if err != nil {
		return r, err
	}
	sent := len(expect(orders).orders)
	r.sent, r.rejected = sent+len(book.all())-admitted, rejected
	r.resent += int64(s.tickets.progress().issued - sent)
	return r, nil
}

// takeStock reads all the tables back, and holds them against the book.
func (s *shop) takeStock(ctx context.Context, book *book) (r report, err error) {
	if err := book.catchUp(ctx, s.db.pool); err != nil {
		return r, fmt.Errorf("%s: %w", s.db.label, err)
	}
	got, err := s.db.readFigures(ctx)
	if err != nil {
		return r, fmt.Errorf("%s: %w", s.db.label, err)
	}
	mailed, err := s.mailer.sent(ctx)
	if err != nil {
		return r, fmt.Errorf("read the confirmations: %w", err)
	}
	for _, id := range mailed {
		got.confirmed[id]++
	}
	r = report{audit: compare(expect(book.all()), got), tally: s.tally(), earlier: book.saved, embedded: s.embedded != nil}
	if r.served = s.site != nil; r.served {
		r.resent = s.site.desk.resent.Load()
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
	tables, err := s.db.readFigures(ctx)
	if err != nil {
		return nil, nil, 0, err
	}
	if s.stranded, err = s.findStranded(ctx, b, tables); err != nil {
		return nil, nil, 0, err
	}
	in = b.admit(in)
	in.explain(s.stderr)
	return b, slices.Concat(b.unfinished(tables, in), in.orders), len(in.rejected), s.db.saveBook(ctx, b)
}
