package server

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/group"
)

const (
	groupType = "classic"
	// groupOperations are all that Kafka knows for a group, since there are no ACLs.
	groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
)

func (s *Server) listGroups(_ caller, req *kmsg.ListGroupsRequest) reply {
	return func() kmsg.Response {
		groups, err := s.Groups.List()
		resp := &kmsg.ListGroupsResponse{Version: req.Version, ErrorCode: code(err)}
		states, types := anyCase(req.StatesFilter), anyCase(req.TypesFilter)
		slices.SortFunc(groups, func(a, b group.Summary) int { return cmp.Compare(a.ID, b.ID) })
		for _, g := range groups {
			if states.passes(strings.ToLower(g.State)) && types.passes(groupType) {
				resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: g.ID, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: groupType})
			}
		}
		return resp
	}
}

// describeGroups calls an unknown group dead, and from version 6 also not found (KIP-1043).
func (s *Server) describeGroups(_ caller, req *kmsg.DescribeGroupsRequest) reply {
	return func() kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DescribeGroupsResponse)
		described := map[string]bool{}
		for _, id := range req.Groups {
			answer := kmsg.DescribeGroupsResponseGroup{Group: id, AuthorizedOperations: math.MinInt32}
			d, err := s.Groups.Describe(id)
			if errors.Is(err, kafka.GroupIdNotFound) {
				if d.State = "Dead"; req.Version < 6 {
					err = nil
				} else {
					answer.ErrorMessage = new(fmt.Sprintf("Group %s not found.", id))
				}
			}
			if described[id] && len(d.Members) > 0 { // or a small request could ask for gigabytes
				continue
			}
			described[id] = true
			answer.ErrorCode, answer.State, answer.ProtocolType, answer.Protocol, answer.Members = code(err), d.State, d.ProtocolType, d.Protocol, d.Members
			if err == nil && req.IncludeAuthorizedOperations {
				answer.AuthorizedOperations = groupOperations
			}
			resp.Groups = append(resp.Groups, answer)
		}
		return resp
	}
}

func (s *Server) deleteGroups(from caller, req *kmsg.DeleteGroupsRequest) reply {
	return func() kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DeleteGroupsResponse)
		for _, id := range slices.Compact(slices.Sorted(slices.Values(req.Groups))) {
			resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code(s.Groups.Delete(from, id))})
		}
		return resp
	}
}

func (s *Server) offsetDelete(from caller, req *kmsg.OffsetDeleteRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.OffsetDeleteResponse), s.lookup(from)
		var partitions []group.TopicPartition
		for _, topic := range req.Topics {
			answer := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				_, err := find.partitionID(topic.Topic, byName, p.Partition)
				if errors.Is(err, kafka.LeaderNotAvailable) {
					return &kmsg.OffsetDeleteResponse{ErrorCode: code(kafka.GroupCoordinatorNotAvailable)}
				} else if err == nil {
					partitions = append(partitions, group.TopicPartition{Topic: topic.Topic, Partition: p.Partition})
				}
				answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		subscribed, err := s.Groups.DeleteOffsets(from, req.Group, partitions)
		if err != nil {
			return &kmsg.OffsetDeleteResponse{ErrorCode: code(err)}
		}
		for _, topic := range resp.Topics {
			for i := 0; subscribed[topic.Topic] && i < len(topic.Partitions); i++ {
				topic.Partitions[i].ErrorCode = cmp.Or(topic.Partitions[i].ErrorCode, code(kafka.GroupSubscribedToTopic))
			}
		}
		return resp
	}
}
