package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/telemetry"
	"github.com/onceward/onceward/internal/wake"
)

// Producer sends messages. It is safe for concurrent use, and one is enough
// for a program.
type Producer struct {
	config  Config
	cluster *cluster.Client
	clock   clock
	topics  atomic.Pointer[map[string]*topic] // replaced under mu, never changed
	waiters sync.Pool                         // of *waiter
	spare   sync.Pool                         // of *batch
	session *session                          // nil without Config.TransactionalID

	telemetry *telemetry.Producer // nil without providers

	accepting     context.Context // ends when Close begins
	stopAccepting context.CancelFunc
	running       context.Context // ends when Close stops waiting for the brokers
	stopRunning   context.CancelFunc
	network       sync.WaitGroup // every goroutine but the one that runs callbacks
	reporter      sync.WaitGroup
	close         func() error

	wakeWatch   wake.Signal
	wakeRefresh wake.Signal
	wakeReport  wake.Signal

	// mu guards the rest, and all topics, partitions, links and batches.
	mu         sync.Mutex
	closed     bool
	room       room
	identity   identity // for partitions that are yet to be seen
	partitions []*partition
	lookups    map[string]*lookup
	links      map[int32]*link
	batches    uint64 // how many were ever opened
	watching   bool
	reports    reports
	tx         *Tx       // the transaction that has the session's turn
	owed       int       // messages whose sender still waits for a result, and one for tx
	progress   wake.Cond // for the calls of await
}

// New checks config and returns a Producer, which connects when it first
// sends. Call Close to release it.
func New(config Config) (*Producer, error) {
	config, invalid := config.filled()
	observed, unobserved := telemetry.NewProducer(config.providers(), config.Logger)
	client, err := cluster.New(config.Brokers, config.Dialer)
	if err := errors.Join(err, invalid, unobserved); err != nil {
		return nil, fmt.Errorf("producer: %w", err)
	}
	p := &Producer{
		config:      config,
		cluster:     client,
		telemetry:   observed,
		room:        room{free: int64(config.BufferBytes)},
		wakeWatch:   wake.NewSignal(),
		wakeRefresh: wake.NewSignal(),
		wakeReport:  wake.NewSignal(),
		identity:    noIdentity,
		lookups:     map[string]*lookup{},
		links:       map[int32]*link{},
	}
	p.topics.Store(&map[string]*topic{})
	p.accepting, p.stopAccepting = context.WithCancel(context.Background())
	running, stopRunning := context.WithCancelCause(context.Background())
	p.running, p.stopRunning = running, func() { stopRunning(ErrClosed) }
	if config.TransactionalID != "" {
		p.session = newSession(p)
	}
	p.close = sync.OnceValue(p.shutDown)
	p.network.Go(p.watch)
	p.network.Go(p.keepFresh)
	p.reporter.Go(p.report)
	if observed != nil {
		p.network.Go(func() { observed.Watch(p.running, p.bufferedBytes) })
	}
	return p, nil
}

// Close refuses new messages and waits up to Config.CloseTimeout for the
// queued ones. Those that remain then fail with ErrClosed. It returns once
// every callback has run, with the failures that no Flush has reported. It
// aborts a transaction whose function has not returned. It may be repeated.
func (p *Producer) Close() error { return p.close() }

func (p *Producer) shutDown() error {
	patience, cancel := context.WithTimeout(context.Background(), p.config.CloseTimeout)
	defer cancel()
	p.mu.Lock()
	p.closed = true
	p.stopAccepting()
	if p.tx != nil && !p.tx.sealed {
		p.tx.fail(ErrClosed)
	}
	p.await(patience, func() bool { return p.owed == 0 })
	if p.tx != nil {
		p.tx.fail(ErrClosed)
	}
	p.stopRunning()
	p.mu.Unlock()

	p.network.Wait()
	p.cluster.Close()
	if p.session != nil {
		p.session.coordinator.hangUp()
		p.session.group.hangUp()
	}

	p.mu.Lock()
	for _, part := range p.partitions {
		part.abort(part.explain(ErrClosed))
		p.settle(part)
	}
	p.reports.last = true
	p.mu.Unlock()
	p.wakeReport.Raise()
	p.reporter.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reports.failuresSince(p.reports.told)
}
