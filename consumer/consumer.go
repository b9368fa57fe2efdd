package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/fetch"
	"github.com/onceward/onceward/internal/telemetry"
	"github.com/onceward/onceward/internal/wake"
)

const (
	// rebalanceMargin is what a rebalance takes besides DrainTimeout: hearing of
	// it, cancelling handlers and the last commit.
	rebalanceMargin = flushTimeout + 5*time.Second
	longestRefresh  = 5 * time.Second
)

// Consumer is one member of a consumer group. It serves one of Run, Transform, and
// Fetch with Commit, whichever is called first. It is safe for concurrent use.
type Consumer struct {
	config      Config
	cluster     *cluster.Client
	fetcher     *fetch.Fetcher
	member      *group.Member
	born        time.Time
	deadLetters *deadLetters        // nil without Config.DeadLetterTopic
	telemetry   *telemetry.Consumer // nil without providers

	stop    context.CancelFunc
	life    context.Context // ends with stop
	tasks   sync.WaitGroup
	closing func() error

	// halted ends when no more messages are to be handed out, with the reason.
	halted context.Context
	halt   context.CancelCauseFunc

	mu       sync.Mutex // guards what follows, the claims and the delivery
	delivery delivery   // nil until the first use
	claims   map[group.Partition]*claim
	supply   supply
	identity group.Identity // in the present generation
	lost     []*claim       // revoked, and not yet told to OnLost
	pauses   pauses
	// transactional means that offsets are committed in Transform's transactions alone.
	transactional bool
	lease         time.Duration // until when, by clock, the claims are surely ours
	runErr        error         // that ended the last call of Run, if no other has begun
	closed        bool
	flushed       bool // by Close, so that the partitions are given up and not lost

	settled  wake.Cond // a commit was stored, a claim revoked, or the brokers fell silent
	silences int
	silence  error
}

// delivery hands messages to the user: a runner does for Run, and an inbox for
// Fetch. Its methods are called with Consumer.mu held.
type delivery interface {
	// add takes the next message of a claim.
	add(m *Message)
	// drop forgets the messages of a revoked claim, and tells those at work on them.
	drop(cl *claim)
	// hold hands out no messages of cl while cl.held is true. It is called when that changes.
	hold(cl *claim)
	// ready reports whether there is something to hand out.
	ready() bool
	// wake says that there may be something to hand out.
	wake()
	// drain waits, for about DrainTimeout at most, for what has been handed out of
	// the stopped claims.
	drain(ctx context.Context)
	// close waits until the user's code is no longer called.
	close()
}

// New checks config and reports all its problems. The consumer connects and
// joins its group at the first call of Run, Transform or Fetch.
func New(config Config) (*Consumer, error) { return newConsumer(config, true) }

func newConsumer(config Config, needsGroup bool) (*Consumer, error) {
	config = config.withDefaults()
	brokers, err := cluster.New(config.Brokers, config.Dialer)
	if err := errors.Join(err, config.check(needsGroup)); err != nil {
		return nil, err
	}
	refresh := min(config.SessionTimeout/3, longestRefresh)
	c := &Consumer{
		config:  config,
		cluster: brokers,
		born:    time.Now(),
		claims:  map[group.Partition]*claim{},
	}
	c.fetcher = fetch.New(fetch.Config{Cluster: brokers, Logger: config.Logger, RefreshEvery: refresh, PartitionBytes: config.FetchBytes, Sated: c.sated})
	if c.telemetry, err = telemetry.NewConsumer(config.providers(), config.Logger, config.GroupID, config.Topics); err != nil {
		return nil, err
	}
	if c.deadLetters, err = newDeadLetters(config); err != nil {
		return nil, err
	}
	strategies := make([]string, len(config.Strategies))
	for i, s := range config.Strategies {
		strategies[i] = string(s)
	}
	c.member = group.New(group.Config{
		GroupID:          config.GroupID,
		InstanceID:       config.InstanceID,
		Topics:           config.Topics,
		Strategies:       strategies,
		SessionTimeout:   config.SessionTimeout,
		RebalanceTimeout: config.DrainTimeout + rebalanceMargin,
		RefreshInterval:  refresh,
		Cluster:          brokers,
		Logger:           config.Logger,
	}, owner{c})
	c.life, c.stop = context.WithCancel(context.Background())
	c.halted, c.halt = context.WithCancelCause(context.Background())
	c.closing = sync.OnceValue(c.close)
	return c, nil
}

// Close ends Run as its context would, commits what is finished, leaves the group
// (unless it is a static member) and waits for all goroutines, so a handler must
// not call it. It gives up on brokers that do not answer: an error means that
// finished messages may come again. It may be repeated.
func (c *Consumer) Close() error { return c.closing() }

func (c *Consumer) close() error {
	c.halt(ErrClosed)
	c.mu.Lock()
	c.closed = true
	if c.delivery != nil {
		c.delivery.close()
	}
	err := c.flushAtEnd()
	c.flushed = err == nil && c.mayStart()
	c.mu.Unlock()

	c.stop()
	c.tasks.Wait()
	c.deadLetters.close()
	c.cluster.Close()
	return err
}

// use returns c's delivery, if that is a D. The first call makes it and joins
// the group. c.mu must be held.
func use[D delivery](c *Consumer, create func(*Consumer) D) (d D, err error) {
	if err := c.haltedBy(); err != nil {
		return d, err
	}
	if c.delivery == nil {
		c.delivery = create(c)
		c.tasks.Go(func() { c.fetcher.Run(c.life) })
		c.tasks.Go(func() {
			if err := c.member.Run(c.life); err != nil {
				c.halt(err)
			}
		})
		if c.telemetry != nil {
			c.tasks.Go(c.observe)
		}
	}
	d, ok := c.delivery.(D)
	if !ok {
		return d, errMixedUse
	}
	return d, nil
}

// haltedBy returns why no more messages are handed out, or nil. c.mu must be held.
func (c *Consumer) haltedBy() error {
	if c.closed {
		return ErrClosed
	}
	if c.halted.Err() == nil {
		return nil
	}
	return context.Cause(c.halted)
}

// clock is a monotonic time that is cheap to read and to store.
func (c *Consumer) clock() time.Duration { return time.Since(c.born) }

// mayStart reports whether work on a message may begin. The lease stops a
// member that was frozen or cut off, before any broker can tell it to.
func (c *Consumer) mayStart() bool { return c.clock() < c.lease }
