package server

import (
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

// coordinatorTopics is indexed by the type of coordinator.
var coordinatorTopics = [...]string{controller.OffsetsTopic, controller.TransactionsTopic}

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
	if kind < 0 || int(kind) >= len(coordinatorTopics) {
		err = kafka.InvalidRequest
	} else if t, missing := l.topic(coordinatorTopics[kind], byName); missing == nil {
		if node := t.Partitions[controller.ShardOf(key)].Leader; node != controller.NoLeader {
			b := l.view.Brokers[node]
			return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: node, Host: b.Host, Port: b.Port}
		}
	}
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: code(err), ErrorMessage: message(err)}
}
