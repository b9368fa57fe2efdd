package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

const (
	protocolType = "consumer"
	// joinMargin is how much longer than the rebalance time-out an answer may take.
	joinMargin   = 5 * time.Second
	leaveTimeout = 2 * time.Second
)

// rejoin takes part in rebalances until one ends with an assignment.
func (m *Member) rejoin(ctx context.Context, last generation) (g generation, err error) {
	if last.working {
		// The coordinator takes the last generation's commits for as long as it waits
		// for members. What it refuses after that is committed in the next.
		var commits sync.WaitGroup
		defer commits.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		commits.Go(func() { _ = m.commitLoop(ctx, last) })
	}
	for {
		err = m.persist(ctx, "join", func() (err error) {
			g, err = m.joinOnce(ctx, last.working)
			return err
		})
		if !errors.Is(err, kafka.MemberIDRequired) && !errors.Is(err, kafka.RebalanceInProgress) {
			return g, err
		}
	}
}

func (m *Member) joinOnce(ctx context.Context, working bool) (g generation, err error) {
	if g.topics, err = m.viewTopics(ctx, m.config.Topics); err != nil {
		return g, err
	}
	counts := g.topics.counts()
	if m.firstCounts == nil {
		m.firstCounts = counts
	}
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.ProtocolType = m.config.GroupID, m.id, m.instance, protocolType
	req.SessionTimeoutMillis = int32(m.config.SessionTimeout.Milliseconds())
	req.RebalanceTimeoutMillis = int32(m.config.RebalanceTimeout.Milliseconds())
	s := subscription{topics: m.config.Topics, owned: byTopic(m.owner.Owned()), generation: m.lastJoined}
	s.working = working && len(s.owned) > 0
	for _, strategy := range m.config.Strategies {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: strategy, Metadata: s.encode(strategy, counts)})
	}

	var resp *kmsg.JoinGroupResponse
	err = m.control.call(ctx, m.config.RebalanceTimeout+joinMargin, func(ctx context.Context, conn kmsg.Requestor) (err error) {
		if resp, err = req.RequestWith(ctx, conn); err != nil {
			return err
		}
		return wire.Error(resp.ErrorCode)
	})
	if err == nil || errors.Is(err, kafka.MemberIDRequired) && resp != nil {
		m.id = resp.MemberID
	}
	if errors.Is(err, kafka.InvalidSessionTimeout) {
		err = fmt.Errorf("the brokers do not allow a Config.SessionTimeout of %v: %w", m.config.SessionTimeout, err)
	}
	if errors.Is(err, kafka.InconsistentGroupProtocol) {
		err = fmt.Errorf("the group's members share none of Config.Strategies %q: %w", m.config.Strategies, err)
	}
	if err != nil {
		return g, err
	}
	g.Identity, m.lastJoined = Identity{m.id, resp.Generation}, resp.Generation
	if resp.Protocol == nil || !slices.Contains(m.config.Strategies, *resp.Protocol) {
		return g, fmt.Errorf("the coordinator chose a strategy that was not offered: %w", kafka.InconsistentGroupProtocol)
	}
	g.strategy = *resp.Protocol

	var shares map[string]share
	if resp.LeaderID == m.id {
		if shares, g.topics, err = m.lead(ctx, g.strategy, resp.Members); err != nil {
			return g, err
		}
	}
	if resp.SkipAssignment { // a static leader is back, and the old plan stands (KIP-814)
		shares = nil
	}
	g.share, err = m.sync(ctx, g, shares)
	return g, err
}

func (m *Member) sync(ctx context.Context, g generation, shares map[string]share) (ours share, err error) {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.config.GroupID, m.id, m.instance, g.Generation
	req.ProtocolType, req.Protocol = new(protocolType), &g.strategy
	for _, id := range slices.Sorted(maps.Keys(shares)) {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: shares[id].encode()})
	}
	sent := time.Now()
	err = m.control.call(ctx, m.config.RebalanceTimeout+joinMargin, func(ctx context.Context, conn kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, conn)
		if err == nil {
			err = wire.Error(resp.ErrorCode)
		}
		if err == nil {
			ours, err = decodeShare(resp.MemberAssignment)
		}
		return err
	})
	if err == nil {
		m.owner.Confirmed(sent.Add(m.lease()))
	}
	return ours, err
}

// leave spares the others the wait for this member's session to expire. A static
// member stays, so that it finds its partitions when it comes back.
func (m *Member) leave(ctx context.Context) {
	if m.id == "" || m.instance != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(leaveTimeout, m.config.SessionTimeout))
	defer cancel()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = m.config.GroupID, m.id
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}
	err := m.persist(ctx, "leave", func() error {
		err := m.control.call(ctx, leaveTimeout, func(ctx context.Context, conn kmsg.Requestor) error {
			resp, err := req.RequestWith(ctx, conn)
			if err != nil {
				return err
			}
			return wire.Error(resp.ErrorCode)
		})
		if errors.As(err, new(silenceError)) {
			cancel()
		}
		return err
	})
	if err != nil && !expelled(err) {
		m.config.Logger.Warn("could not leave the group; its partitions move when the session expires", "error", err)
	}
}
