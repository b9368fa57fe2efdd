package outboxcontract

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

const (
	// Topic exists in every Fixture's cluster.
	Topic      = "events"
	partitions = 3

	// ShortLease is for tests that wait for a lease to end. Others use one that cannot.
	ShortLease = 300 * time.Millisecond

	patience = time.Minute
)

// Fixture is a database with an outbox, and a cluster that starts when first needed.
type Fixture struct {
	testing.TB
	Database
	Ctx context.Context
	// DB is the writers' pool, and Box the outbox on it.
	DB  *sql.DB
	Box *outbox.Outbox

	dsn     string
	nodes   int
	cluster *brokertest.Cluster
}

// New returns a Fixture that lasts for the test.
func New(t testing.TB, d Database) *Fixture {
	t.Helper()
	f := &Fixture{TB: t, Database: d, Ctx: t.Context(), dsn: d.DSN(t), nodes: 1}
	f.DB = f.pool(new(Link))
	var err error
	f.Box, err = d.Open(f.Ctx, f.DB, outbox.Config{})
	f.Must(err)
	return f
}

// Must ends the test if err is not nil.
func (f *Fixture) Must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *Fixture) pool(link *Link) *sql.DB {
	plain, err := sql.Open(f.Driver, f.dsn)
	f.Must(err)
	f.Must(plain.Close())
	db := sql.OpenDB(connector{link, plain.Driver(), f.dsn})
	db.SetMaxOpenConns(f.MaxConns)
	db.SetMaxIdleConns(32)
	f.Cleanup(func() { f.Must(db.Close()) })
	return db
}

// Cluster returns the brokers.
func (f *Fixture) Cluster() *brokertest.Cluster {
	if f.cluster == nil {
		f.cluster = brokertest.New(f.TB, brokertest.Durable, func(c *broker.Config) { c.Nodes = f.nodes })
		f.Must(f.cluster.CreateTopic(f.Ctx, Topic, partitions))
	}
	return f.cluster
}

// Await returns once happened does.
func (f *Fixture) Await(what string, happened func() bool) {
	f.Helper()
	tick := time.NewTicker(3 * time.Millisecond)
	defer tick.Stop()
	for start := time.Now(); !happened(); <-tick.C {
		if time.Since(start) > patience {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

// AwaitBacklog returns once exactly n rows are left.
func (f *Fixture) AwaitBacklog(n int64) {
	f.Helper()
	f.Await(fmt.Sprintf("the backlog is %d", n), func() bool {
		backlog, err := f.Box.Backlog(f.Ctx)
		f.Must(err)
		return backlog.Messages == n
	})
}

// Pending returns all of Box.Pending.
func (f *Fixture) Pending() (all []outbox.Pending) {
	f.Helper()
	for p, err := range f.Box.Pending(f.Ctx) {
		f.Must(err)
		all = append(all, p)
	}
	return all
}

// Begin returns an open transaction that has enqueued msgs.
func (f *Fixture) Begin(msgs ...kafka.Message) *sql.Tx {
	f.Helper()
	tx, err := f.DB.BeginTx(f.Ctx, nil)
	f.Must(err)
	f.Must(outbox.Enqueue(f.Ctx, tx, msgs...))
	return tx
}

// Commit enqueues msgs in a transaction of their own.
func (f *Fixture) Commit(msgs ...kafka.Message) {
	f.Helper()
	f.Must(f.Begin(msgs...).Commit())
}

// Exec runs a statement that must succeed.
func (f *Fixture) Exec(statement string) {
	f.Helper()
	_, err := f.DB.ExecContext(f.Ctx, statement)
	f.Must(err)
}

// Message is for Topic.
func Message(key, value string) kafka.Message {
	return kafka.Message{Topic: Topic, Key: []byte(key), Value: []byte(value)}
}

// Relay is a relay with a pool and a producer of its own, as in another process.
type Relay struct {
	*outbox.Relay
	Producer *producer.Producer
	// SQL is its way to the database, and Cable that to the brokers.
	SQL   *Link
	Cable *Cable
	// Stop ends Run and waits for it. The end of the test does so too.
	Stop func()

	f *Fixture
}

// NewRelay returns a Relay that is yet to Start. Unless config says otherwise,
// its lease does not end and it polls often.
func (f *Fixture) NewRelay(config outbox.Config, sending producer.Config) *Relay {
	f.Helper()
	r := &Relay{SQL: new(Link), Cable: new(Cable), f: f}
	logger := slog.New(slog.NewTextHandler(f.Output(), nil))
	if config.LeaseTime == 0 {
		config.LeaseTime = time.Hour
	}
	if config.PollInterval == 0 {
		config.PollInterval = 20 * time.Millisecond
	}
	config.Logger = logger
	box, err := f.Open(f.Ctx, f.pool(r.SQL), config)
	f.Must(err)
	sending.Brokers, sending.Dialer, sending.Logger, sending.CloseTimeout = f.Cluster().Addrs(), r.Cable.dialer(), logger, time.Millisecond
	r.Producer, err = producer.New(sending)
	f.Must(err)
	f.Cleanup(func() { _ = r.Producer.Close() }) // which reports the sends that a test made fail
	r.Relay = box.Relay(r.Producer)
	return r
}

// Start runs r until Stop.
func (r *Relay) Start() *Relay {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.f.Ctx))
	result := make(chan error, 1)
	go func() { result <- r.Run(ctx) }()
	r.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			r.f.Errorf("Run: %v", err)
		}
	})
	r.f.Cleanup(r.Stop)
	return r
}

// StartRelay is NewRelay with nothing changed, and Start.
func (f *Fixture) StartRelay() *Relay {
	f.Helper()
	return f.NewRelay(outbox.Config{}, producer.Config{}).Start()
}
