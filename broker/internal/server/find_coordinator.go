package server

import (
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/group"
)

const groupCoordinator = 0

func (s *Server) findCoordinator(from caller, req *kmsg.FindCoordinatorRequest) reply {
	resp, find := req.ResponseKind().(*kmsg.FindCoordinatorResponse), s.lookup(from)
	if !s.informed(find.view) {
		return hangUp
	}
	// The version decides which of the two forms is written.
	one := find.coordinator(req.CoordinatorType, req.CoordinatorKey)
	resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = one.ErrorCode, one.ErrorMessage, one.NodeID, one.Host, one.Port
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, find.coordinator(req.CoordinatorType, key))
	}
	return ready(resp)
}

func (l *lookup) coordinator(kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	var err error = kafka.GroupCoordinatorNotAvailable
	if kind != groupCoordinator {
		err = fmt.Errorf("transactions are not supported: %w", kafka.InvalidRequest)
	} else if t, missing := l.topic(controller.OffsetsTopic, byName); missing == nil {
		if node := t.Partitions[group.ShardOf(key)].Leader; node != controller.NoLeader {
			addr := l.Addrs[node]
			return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: node, Host: addr.Addr().String(), Port: int32(addr.Port())}
		}
	}
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: code(err), ErrorMessage: message(err)}
}
