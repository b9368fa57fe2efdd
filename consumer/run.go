package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/handling"
)

// Run feeds h until ctx ends, and commits each message once h has succeeded with
// it. By default different keys are handled at once, and one key in log order:
// see Ordering. A message that fails is retried and never skipped.
//
// The handler's context has ctx's values but outlives it: Run lets the calls in
// progress finish, for up to Config.DrainTimeout, commits them and returns nil.
// That context also ends at Config.MaxProcessingTime, if the partition is lost,
// and if the member is cut off from its coordinator for so long that it may be.
//
// Run drains likewise and returns an error if a message was given up and has
// nowhere to go, if h.Maintain fails, if the brokers refuse something for good,
// at a GapError, and at Close. The consumer keeps its partitions until Close.
func (c *Consumer) Run(ctx context.Context, h Handler) error {
	if f, isFunc := h.(HandlerFunc); h == nil || isFunc && f == nil {
		return errors.New("the handler is nil")
	}
	return c.run(ctx, h, false)
}

func (c *Consumer) run(ctx context.Context, h Handler, transactional bool) error {
	if ctx.Err() != nil {
		return nil
	}
	if c.telemetry != nil {
		ctx = c.telemetry.Attach(ctx)
	} else if f, isFunc := h.(HandlerFunc); isFunc {
		h = untraced{f}
	}
	s, err := c.startShift(ctx, h, transactional)
	if err != nil {
		return err
	}
	maintenance, stopMaintenance := context.WithCancel(ctx)
	s.tasks.Go(func() { s.maintain(maintenance) })

	select {
	case <-ctx.Done():
	case <-s.failed:
	case <-c.halted.Done():
	}
	stopMaintenance()
	s.drain()
	s.tasks.Wait()
	return s.end(ctx)
}

func (c *Consumer) startShift(ctx context.Context, h Handler, transactional bool) (*shift, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, err := use(c, func(c *Consumer) *runner {
		c.transactional = transactional
		return newRunner(c)
	})
	if err != nil {
		return nil, err
	}
	if c.transactional != transactional {
		return nil, errMixedUse
	}
	if r.shift != nil {
		return nil, errRunning
	}
	r.shift, c.runErr = newShift(ctx, r, h), nil
	r.wake()
	return r.shift, nil
}

func (s *shift) maintain(ctx context.Context) {
	err := handling.Guard(func() error { return s.handler.Maintain(ctx, slices.Clone(s.consumer.config.Topics)) })
	if err != nil && ctx.Err() == nil {
		s.consumer.mu.Lock()
		defer s.consumer.mu.Unlock()
		s.fail(fmt.Errorf("the handler's maintenance: %w", err))
	}
}

// drain sends the workers home, and cancels those that take too long.
func (s *shift) drain() {
	s.consumer.mu.Lock()
	defer s.consumer.mu.Unlock()
	s.stopping = true
	s.idle.Broadcast()
	s.runner.drainWhere(context.Background(), func(*claim) bool { return true })
}

// end commits what the workers finished, and returns Run's result.
func (s *shift) end(ctx context.Context) error {
	c := s.consumer
	c.mu.Lock()
	var uncommitted error
	if !c.closed { // else Close does it, and reports
		uncommitted = c.flushAtEnd()
	}
	s.watchdog.Stop()
	s.alarm.Stop()
	s.repace.Stop()
	s.runner.shift, c.runErr = nil, s.err
	s.runner.rested.Broadcast()
	err, halt := s.err, c.haltedBy()
	c.mu.Unlock()

	if uncommitted != nil {
		c.config.Logger.Warn("finished messages may come again", "error", uncommitted)
	}
	if err == nil && (ctx.Err() == nil || !errors.Is(halt, ErrClosed)) {
		return halt
	}
	return err
}
