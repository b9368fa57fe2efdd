package server

import (
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// listReassignments finds none, as a partition keeps its replicas.
func (s *Server) listReassignments(_ caller, req *kmsg.ListPartitionReassignmentsRequest) reply {
	return ready(req.ResponseKind())
}

// alterReassignments accepts only the replicas that a partition has.
func (s *Server) alterReassignments(from caller, req *kmsg.AlterPartitionAssignmentsRequest) reply {
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
		resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
		for _, topic := range req.Topics {
			answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
			for _, want := range topic.Partitions {
				err := find.checkAssignment(topic.Topic, want)
				answer.Partitions = append(answer.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: want.Partition, ErrorCode: code(err), ErrorMessage: message(err)})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	})
}

func (l *lookup) checkAssignment(topic string, want kmsg.AlterPartitionAssignmentsRequestTopicPartition) error {
	id, err := l.partitionID(topic, byName, want.Partition)
	if err != nil {
		return err
	}
	if want.Replicas == nil {
		return kafka.NoReassignmentInProgress
	}
	if replicas := l.view.TopicByID(id.Topic).Partitions[id.Index].Replicas; !slices.Equal(replicas, want.Replicas) {
		return fmt.Errorf("the partition has the replicas %v, and the broker cannot move them: %w", replicas, kafka.InvalidReplicaAssignment)
	}
	return nil
}
