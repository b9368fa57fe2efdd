package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/assign"
	"github.com/onceward/onceward/internal/wire"
)

const (
	protocolType = "consumer"
	strategy     = "range"
	// joinMargin is how much longer than the rebalance time-out an answer may take.
	joinMargin   = 5 * time.Second
	leaveTimeout = 2 * time.Second
)

// join takes part in rebalances until one ends with an assignment.
func (m *Member) join(ctx context.Context) (g generation, err error) {
	for {
		err = m.persist(ctx, "join", func() (err error) {
			g, err = m.joinOnce(ctx)
			return err
		})
		if !errors.Is(err, kafka.MemberIDRequired) && !errors.Is(err, kafka.RebalanceInProgress) {
			return g, err
		}
	}
}

func (m *Member) joinOnce(ctx context.Context) (g generation, err error) {
	if g.counts, err = m.countPartitions(ctx, m.config.Topics); err != nil {
		return g, err
	}
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.ProtocolType = m.config.GroupID, m.id, protocolType
	req.SessionTimeoutMillis = int32(m.config.SessionTimeout.Milliseconds())
	req.RebalanceTimeoutMillis = int32(m.config.RebalanceTimeout.Milliseconds())
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: strategy, Metadata: encodeSubscription(m.config.Topics, g.counts)}}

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
	if err != nil {
		return g, err
	}
	g.number = resp.Generation

	var plan assign.Plan
	if resp.LeaderID == m.id {
		if plan, g.counts, err = m.lead(ctx, resp.Members); err != nil {
			return g, err
		}
	}
	g.partitions, err = m.sync(ctx, g.number, plan)
	return g, err
}

// lead divides the partitions, and returns how many it found.
func (m *Member) lead(ctx context.Context, joined []kmsg.JoinGroupResponseMember) (assign.Plan, map[string]int, error) {
	var members []assign.Member
	var topics []string
	for _, j := range joined {
		subscribed, err := decodeSubscription(j.ProtocolMetadata)
		if err != nil {
			m.config.Logger.Warn("a member gets no partitions, as its subscription cannot be read", "member", j.MemberID, "error", err)
		}
		members = append(members, assign.Member{ID: j.MemberID, Topics: subscribed})
		topics = append(topics, subscribed...)
	}
	slices.Sort(topics)
	counts, err := m.countPartitions(ctx, slices.Compact(topics))
	return assign.Range(members, counts), counts, err
}

func (m *Member) sync(ctx context.Context, generation int32, plan assign.Plan) (partitions []Partition, err error) {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.Generation = m.config.GroupID, m.id, generation
	req.ProtocolType, req.Protocol = new(protocolType), new(strategy)
	for _, id := range slices.Sorted(maps.Keys(plan)) {
		req.GroupAssignment = append(req.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: encodeAssignment(plan[id])})
	}
	sent := time.Now()
	err = m.control.call(ctx, m.config.RebalanceTimeout+joinMargin, func(ctx context.Context, conn kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, conn)
		if err == nil {
			err = wire.Error(resp.ErrorCode)
		}
		if err == nil {
			partitions, err = decodeAssignment(resp.MemberAssignment)
		}
		return err
	})
	if err == nil {
		m.owner.Confirmed(sent.Add(m.config.SessionTimeout))
	}
	return partitions, err
}

// leave spares the others the wait for this member's session to expire.
func (m *Member) leave(ctx context.Context) {
	if m.id == "" {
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
