package server

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/quorum"
)

// metadataTopic is Kafka's name for the Raft log.
const metadataTopic = "__cluster_metadata"

// describeQuorum gives the number of entries in the Raft log as its offsets.
func (s *Server) describeQuorum(from caller, req *kmsg.DescribeQuorumRequest) reply {
	return func() kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DescribeQuorumResponse)
		status, err := s.quorumStatus(from)
		for _, topic := range req.Topics {
			answer := kmsg.DescribeQuorumResponseTopic{Topic: topic.Topic}
			for _, want := range topic.Partitions {
				p := kmsg.DescribeQuorumResponseTopicPartition{Partition: want.Partition, LeaderID: controller.NoLeader}
				switch {
				case topic.Topic != metadataTopic || want.Partition != 0:
					p.ErrorCode = code(kafka.UnknownTopicOrPartition)
				case err != nil:
					p.ErrorCode, p.ErrorMessage = code(kafka.NotLeaderForPartition), message(err)
				default:
					p.LeaderID, p.LeaderEpoch, p.HighWatermark, p.CurrentVoters = status.Leader, int32(status.Term), int64(status.Commit), describeVoters(status)
				}
				answer.Partitions = append(answer.Partitions, p)
			}
			resp.Topics = append(resp.Topics, answer)
		}
		brokers := s.Quorum.View().Brokers
		for _, node := range slices.Sorted(maps.Keys(brokers)) {
			listener := kmsg.DescribeQuorumResponseNodeListener{Name: "BROKER", Host: brokers[node].Host, Port: uint16(brokers[node].Port)}
			resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{NodeID: node, Listeners: []kmsg.DescribeQuorumResponseNodeListener{listener}})
		}
		return resp
	}
}

func describeVoters(status *quorum.Status) (voters []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) {
	for _, voter := range status.Voters {
		state := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
		state.ReplicaID, state.LogEndOffset, state.LastFetchTimestamp = voter.Node, int64(voter.Last), voter.Heard.UnixMilli()
		if voter.Last >= status.Commit {
			state.LastCaughtUpTimestamp = state.LastFetchTimestamp
		}
		voters = append(voters, state)
	}
	return voters
}

// quorumStatus asks the controller, wherever that is.
func (s *Server) quorumStatus(ctx context.Context) (*quorum.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Quorum.SessionTimeout)
	defer cancel()
	switch node := s.Quorum.View().Controller; node {
	case controller.NoLeader:
		return nil, kafka.NotLeaderForPartition
	case s.Self:
		return s.Quorum.Status(ctx)
	default:
		body, err := peer.Call(ctx, s.Peers, node, peer.QuorumKey, struct{}{})
		if err != nil {
			return nil, err
		}
		var status quorum.Status
		return &status, json.Unmarshal(body, &status)
	}
}

func (s *Server) ownQuorumStatus(ctx context.Context) ([]byte, error) {
	status, err := s.Quorum.Status(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(status)
}
