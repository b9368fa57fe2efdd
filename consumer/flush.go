package consumer

import (
	"context"
	"fmt"
	"time"
)

// flushTimeout bounds the wait for a last commit before partitions are given up.
const flushTimeout = 5 * time.Second

// flush waits until all that the claims have finished is stored. It gives up after
// patience, or as soon as no broker answers. c.mu must be held.
func (c *Consumer) flush(ctx context.Context, claims []*claim, patience time.Duration) error {
	if c.transactional { // each message was committed as it finished
		return nil
	}
	wanted := make(map[*claim]int64, len(claims))
	for _, cl := range claims {
		wanted[cl] = cl.progress.Version()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	silences := c.silences
	err := c.awaitStored(ctx, wanted, func() error {
		if c.silences > silences {
			return c.silence
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("commit the last offsets: %w", err)
	}
	return nil
}

// flushAtEnd waits no longer than a session, after which a coordinator that has
// not heard from us would refuse the commit anyway.
func (c *Consumer) flushAtEnd() error {
	return c.flush(c.life, c.claimsWhere(nil), min(flushTimeout, max(c.config.SessionTimeout, time.Second)))
}

// awaitStored has the claims committed, and waits until each is stored up to its
// version or revoked, or giveUp returns an error. c.mu must be held.
func (c *Consumer) awaitStored(ctx context.Context, versions map[*claim]int64, giveUp func() error) error {
	c.member.CommitNow()
	var result error
	err := c.settled.Await(ctx, &c.mu, func() bool {
		result = nil
		for cl, version := range versions {
			switch {
			case cl.storedVersion >= version:
			case cl.revoked:
				result = fmt.Errorf("topic %q partition %d: %w", cl.partition.Topic, cl.partition.Number, ErrRevoked)
			default:
				result = giveUp()
				return result != nil
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return result
}
