package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

// coordinator reaches whichever broker coordinates a group or a transactional
// id. It is not safe for concurrent use.
type coordinator struct {
	p    *Producer
	find func(ctx context.Context, key string) (node int32, err error)
	key  string
	conn *wire.Conn
}

// exchange asks one question, and returns the answer's error.
type exchange func(context.Context, kmsg.Requestor) error

// persist repeats an exchange until it works, fails for good or ctx ends. The
// end of ctx does not cut an attempt short, as the abort that follows could
// overtake it.
func (c *coordinator) persist(ctx context.Context, what string, ask exchange) error {
	warnedAt := time.Now()
	for pause := retry.New(firstPause, longestPause); ; {
		err := c.attempt(ask)
		if err == nil {
			return nil
		}
		if !wire.Retriable(err) {
			return fmt.Errorf("%s: %w", what, err)
		}
		if !errors.Is(err, errBusy) {
			c.hangUp()
			c.p.cluster.Rotate()
		}
		log := c.p.config.Logger.Debug
		if time.Since(warnedAt) >= warnEvery {
			log, warnedAt = c.p.config.Logger.Warn, time.Now()
		}
		log("producer is still trying to "+what, "coordinator_of", c.key, "error", err)
		if pause.Wait(ctx) != nil {
			return fmt.Errorf("%s: %w (last attempt: %s)", what, context.Cause(ctx), err.Error())
		}
	}
}

func (c *coordinator) attempt(ask exchange) error {
	if c.conn == nil || c.conn.Err() != nil {
		c.hangUp()
		if err := c.connect(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(c.p.running, c.p.config.RequestTimeout)
	defer cancel()
	return ask(ctx, c.conn)
}

func (c *coordinator) connect() error {
	node, err := c.find(c.p.running, c.key)
	if err == nil {
		c.conn, err = c.p.cluster.Dial(c.p.running, node)
	}
	return err
}

func (c *coordinator) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}
