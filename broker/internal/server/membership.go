package server

import (
	"bytes"
	"errors"
	"net"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/group"
)

func (s *Server) joinGroup(from caller, req *kmsg.JoinGroupRequest) reply {
	if req.RebalanceTimeoutMillis <= 0 { // as in version 0, which has none
		req.RebalanceTimeoutMillis = req.SessionTimeoutMillis
	}
	for i, p := range req.Protocols { // or the group would hold on to the whole frame
		req.Protocols[i].Metadata = bytes.Clone(p.Metadata)
	}
	host, _, _ := net.SplitHostPort(from.addr.String())
	answer := s.Groups.Join(req.Group, group.Join{
		MemberID:          req.MemberID,
		InstanceID:        req.InstanceID,
		CanSkipAssignment: req.Version >= 9,
		Invite:            req.Version >= 4,
		ClientID:          from.clientID,
		ClientHost:        "/" + host, // as Java prints an address
		SessionTimeout:    millis(req.SessionTimeoutMillis),
		RebalanceTimeout:  millis(req.RebalanceTimeoutMillis),
		ProtocolType:      req.ProtocolType,
		Protocols:         req.Protocols,
	})
	return func() kmsg.Response {
		joined := await(from, answer)
		resp := req.ResponseKind().(*kmsg.JoinGroupResponse)
		resp.ErrorCode, resp.Generation, resp.MemberID = code(joined.Err), -1, joined.MemberID
		if joined.Err == nil {
			resp.Generation, resp.Protocol, resp.LeaderID, resp.Members = joined.Generation, &joined.Protocol, joined.Leader, joined.Members
			resp.ProtocolType, resp.SkipAssignment = &req.ProtocolType, joined.SkipAssignment
		}
		return resp
	}
}

func (s *Server) syncGroup(from caller, req *kmsg.SyncGroupRequest) reply {
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) { // KIP-559
		return ready(&kmsg.SyncGroupResponse{Version: req.Version, ErrorCode: code(kafka.InconsistentGroupProtocol)})
	}
	answer := s.Groups.Sync(req.Group, group.Sync{
		Identity: identity(req.MemberID, req.InstanceID, req.Generation), Assignments: req.GroupAssignment, ProtocolType: req.ProtocolType, Protocol: req.Protocol,
	})
	return func() kmsg.Response {
		synced := await(from, answer)
		resp := req.ResponseKind().(*kmsg.SyncGroupResponse)
		if resp.ErrorCode = code(synced.Err); synced.Err == nil {
			resp.MemberAssignment, resp.ProtocolType, resp.Protocol = synced.Assignment, &synced.ProtocolType, &synced.Protocol
		}
		return resp
	}
}

func (s *Server) heartbeat(_ caller, req *kmsg.HeartbeatRequest) reply {
	err := s.Groups.Heartbeat(req.Group, identity(req.MemberID, req.InstanceID, req.Generation))
	return ready(&kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: code(err)})
}

func (s *Server) leaveGroup(_ caller, req *kmsg.LeaveGroupRequest) reply {
	resp := req.ResponseKind().(*kmsg.LeaveGroupResponse)
	if req.Version < 3 {
		resp.ErrorCode = code(s.Groups.Leave(req.Group, group.Identity{MemberID: req.MemberID}))
	}
	for _, m := range req.Members {
		err := s.Groups.Leave(req.Group, group.Identity{MemberID: m.MemberID, InstanceID: m.InstanceID})
		if err != nil && !errors.Is(err, kafka.UnknownMemberId) && !errors.Is(err, kafka.FencedInstanceID) {
			resp.ErrorCode, resp.Members = code(err), nil
			break
		}
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: code(err)})
	}
	return ready(resp)
}

func identity(member string, instance *string, generation int32) group.Identity {
	return group.Identity{MemberID: member, InstanceID: instance, Generation: generation}
}

// await returns the one value that comes on answer, unless the caller leaves first.
func await[T any](from caller, answer <-chan T) (value T) {
	select {
	case value = <-answer:
	case <-from.Done():
	}
	return value
}
