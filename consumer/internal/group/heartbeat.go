package group

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// longestHeartbeatInterval bounds how late a member hears of a rebalance.
const longestHeartbeatInterval = time.Second

// lease is how long a member is sure of its partitions after a good answer. A
// rebalance that it does not hear of goes on without it, even within its session.
func (m *Member) lease() time.Duration {
	return min(m.config.SessionTimeout, m.config.RebalanceTimeout)
}

// heartbeat keeps the session alive, also while the owner drains. It returns
// when ctx ends or the coordinator refuses.
func (m *Member) heartbeat(ctx context.Context, g generation) error {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.config.GroupID, g.MemberID, m.instance, g.Generation
	beat := func(ctx context.Context, conn kmsg.Requestor) error {
		sent := time.Now()
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return err
		}
		switch err := wire.Error(resp.ErrorCode); {
		case err == nil:
			m.owner.Confirmed(sent.Add(m.lease()))
		case errors.Is(err, kafka.RebalanceInProgress):
			m.Rejoin()
		default:
			return err
		}
		return nil
	}

	// A silent coordinator is given up while there is still time to find the next.
	timeout := max(m.lease()/3, time.Second)
	ticker := time.NewTicker(min(m.config.SessionTimeout/5, longestHeartbeatInterval))
	defer ticker.Stop()
	for {
		if err := m.persist(ctx, "send a heartbeat", func() error { return m.control.call(ctx, timeout, beat) }); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
