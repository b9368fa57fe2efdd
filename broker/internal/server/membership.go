package server

import (
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/group"
)

func (s *Server) joinGroup(from caller, req *kmsg.JoinGroupRequest) reply {
	if req.RebalanceTimeoutMillis <= 0 { // as in version 0, which has none
		req.RebalanceTimeoutMillis = req.SessionTimeoutMillis
	}
	host, _, _ := net.SplitHostPort(from.addr.String())
	answer := s.Groups.Join(req.Group, group.Join{
		MemberID:         req.MemberID,
		Invite:           req.Version >= 4,
		ClientID:         from.clientID,
		ClientHost:       host,
		SessionTimeout:   millis(req.SessionTimeoutMillis),
		RebalanceTimeout: millis(req.RebalanceTimeoutMillis),
		ProtocolType:     req.ProtocolType,
		Protocols:        req.Protocols,
	})
	return func() kmsg.Response {
		joined := await(from, answer)
		resp := req.ResponseKind().(*kmsg.JoinGroupResponse)
		resp.ErrorCode, resp.Generation, resp.MemberID = code(joined.Err), -1, joined.MemberID
		if joined.Err == nil {
			resp.Generation, resp.Protocol, resp.LeaderID, resp.Members = joined.Generation, &joined.Protocol, joined.Leader, joined.Members
		}
		return resp
	}
}

func (s *Server) syncGroup(from caller, req *kmsg.SyncGroupRequest) reply {
	answer := s.Groups.Sync(req.Group, group.Sync{MemberID: req.MemberID, Generation: req.Generation, Assignments: req.GroupAssignment})
	return func() kmsg.Response {
		synced := await(from, answer)
		resp := req.ResponseKind().(*kmsg.SyncGroupResponse)
		if resp.ErrorCode = code(synced.Err); synced.Err == nil {
			resp.MemberAssignment = synced.Assignment
		}
		return resp
	}
}

func (s *Server) heartbeat(req *kmsg.HeartbeatRequest) reply {
	return ready(&kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: code(s.Groups.Heartbeat(req.Group, req.MemberID, req.Generation))})
}

func (s *Server) leaveGroup(req *kmsg.LeaveGroupRequest) reply {
	return ready(&kmsg.LeaveGroupResponse{Version: req.Version, ErrorCode: code(s.Groups.Leave(req.Group, req.MemberID))})
}
