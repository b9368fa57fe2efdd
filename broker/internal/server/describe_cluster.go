package server

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/quorum"
)

const (
	brokerEndpoint, controllerEndpoint = 1, 2

	// clusterOperations are all that there are on a cluster, since whoever is admitted may do anything.
	clusterOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationClusterAction |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs | 1<<kmsg.ACLOperationIdempotentWrite
)

func (s *Server) describeCluster(_ caller, req *kmsg.DescribeClusterRequest) reply {
	return func() kmsg.Response {
		resp, view := req.ResponseKind().(*kmsg.DescribeClusterResponse), s.Quorum.View()
		switch {
		case !s.informed(view):
			return nil
		case req.Version > 0 && req.EndpointType == controllerEndpoint:
			resp.ErrorCode, resp.ErrorMessage = code(errMismatchedEndpoint), new("every port is a broker's: the controller has none of its own")
			return resp
		case req.Version > 0 && req.EndpointType != brokerEndpoint:
			resp.ErrorCode, resp.ErrorMessage = code(errUnsupportedEndpoint), new("unknown endpoint type")
			return resp
		}
		resp.EndpointType, resp.ClusterID, resp.ControllerID = brokerEndpoint, view.ClusterID, s.controllerFor(view)
		if req.IncludeClusterAuthorizedOperations {
			resp.ClusterAuthorizedOperations = clusterOperations
		}
		for _, node := range slices.Sorted(maps.Keys(view.Brokers)) {
			if b := view.Brokers[node]; !b.Fenced || req.IncludeFencedBrokers || node == s.Self {
				resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: node, Host: b.Host, Port: b.Port, IsFenced: b.Fenced})
			}
		}
		return resp
	}
}

// controllerFor names this node while no controller is live, since any node takes what is meant for the controller.
func (s *Server) controllerFor(view *quorum.View) int32 {
	if view.Live(view.Controller) {
		return view.Controller
	}
	return s.Self
}
