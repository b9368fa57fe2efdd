package differential_test

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// essence returns a copy of resp without what the protocol leaves to a cluster:
// where it places replicas and coordinators, its defaults, and others' topics.
func essence(resp kmsg.Response, prefix string) kmsg.Response {
	copied := kmsg.ResponseForKey(resp.Key())
	copied.SetVersion(resp.GetVersion())
	if copied.ReadFrom(resp.AppendTo(nil)) != nil {
		return resp
	}
	foreign := func(name *string) bool { return name != nil && *name != "" && !strings.HasPrefix(*name, prefix) }
	switch r := copied.(type) {
	case *kmsg.ApiVersionsResponse:
		return &kmsg.ApiVersionsResponse{ErrorCode: r.ErrorCode}
	case *kmsg.ProduceResponse:
		r.Brokers = nil
	case *kmsg.FetchResponse:
		r.SessionID = 0 // A broker may always decline to open a session.
		for _, topic := range r.Topics {
			for i := range topic.Partitions {
				trimAborted(&topic.Partitions[i])
			}
		}
	case *kmsg.MetadataResponse:
		r.Topics = slices.DeleteFunc(r.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.ErrorCode == 0 && foreign(t.Topic) })
		for _, topic := range r.Topics {
			for i := range topic.Partitions {
				p := &topic.Partitions[i]
				rank(&p.Leader, p.Replicas, p.ISR)
			}
		}
	case *kmsg.DescribeTopicPartitionsResponse:
		for _, topic := range r.Topics {
			for i := range topic.Partitions {
				p := &topic.Partitions[i]
				rank(&p.LeaderID, p.Replicas, p.ISR)
			}
		}
	case *kmsg.FindCoordinatorResponse:
		r.NodeID = min(r.NodeID, 1)
		for i := range r.Coordinators {
			r.Coordinators[i].NodeID = min(r.Coordinators[i].NodeID, 1)
		}
	case *kmsg.CreateTopicsResponse:
		for i := range r.Topics {
			r.Topics[i].Configs = slices.DeleteFunc(r.Topics[i].Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool {
				return kmsg.ConfigSource(c.Source) != kmsg.ConfigSourceDynamicTopicConfig
			})
			for _, c := range r.Topics[i].Configs {
				*c.Value = strings.ToLower(strings.ReplaceAll(*c.Value, " ", "")) // Here alone, Kafka echoes the spelling.
			}
		}
	case *kmsg.DescribeConfigsResponse:
		for i := range r.Resources {
			r.Resources[i].Configs = drawnSettings(r.Resources[i].Configs)
		}
	case *kmsg.DescribeTransactionsResponse:
		for _, state := range r.TransactionStates {
			for j, topic := range state.Topics {
				if foreign(&topic.Topic) {
					state.Topics[j].Partitions = nil // of the offsets topic
				}
			}
		}
	case *kmsg.DescribeLogDirsResponse:
		for i := range r.Dirs {
			r.Dirs[i].Dir, r.Dirs[i].TotalBytes, r.Dirs[i].UsableBytes = "", 0, 0
			r.Dirs[i].Topics = slices.DeleteFunc(r.Dirs[i].Topics, func(t kmsg.DescribeLogDirsResponseDirTopic) bool { return len(t.Partitions) == 0 })
			for _, topic := range r.Dirs[i].Topics {
				for j := range topic.Partitions {
					topic.Partitions[j].Size = 0
				}
			}
		}
	case *kmsg.DescribeGroupsResponse:
		for _, g := range r.Groups {
			for i := 0; g.State != "Stable" && i < len(g.Members); i++ {
				g.Members[i].MemberAssignment = nil // of a generation that is over
			}
		}
	case *kmsg.DescribeQuorumResponse:
		r.Nodes = nil
		for _, topic := range r.Topics {
			for i, p := range topic.Partitions {
				topic.Partitions[i] = kmsg.DescribeQuorumResponseTopicPartition{Partition: p.Partition, ErrorCode: p.ErrorCode}
				for _, voter := range p.CurrentVoters {
					topic.Partitions[i].CurrentVoters = append(topic.Partitions[i].CurrentVoters, kmsg.DescribeQuorumResponseTopicPartitionReplicaState{ReplicaID: voter.ReplicaID})
				}
			}
		}
	case *kmsg.ListGroupsResponse:
		r.Groups = slices.DeleteFunc(r.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return foreign(&g.Group) })
	case *kmsg.ListTransactionsResponse:
		r.TransactionStates = slices.DeleteFunc(r.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
			return foreign(&t.TransactionalID)
		})
	}
	return copied
}

// rank replaces node ids by their places among the replicas.
func rank(leader *int32, replicas, isr []int32) {
	*leader = int32(slices.Index(replicas, *leader))
	for i, node := range isr {
		isr[i] = int32(slices.Index(replicas, node))
	}
	for i := range replicas {
		replicas[i] = int32(i)
	}
}

// drawnSettings keeps the settings that the stream draws, and their values where it has set them.
func drawnSettings(all []kmsg.DescribeConfigsResponseResourceConfig) (kept []kmsg.DescribeConfigsResponseResourceConfig) {
	for _, c := range all {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			c.ConfigSynonyms = c.ConfigSynonyms[:min(1, len(c.ConfigSynonyms))]
			kept = append(kept, c)
		} else if slices.ContainsFunc(settings, func(s setting) bool { return s.name == c.Name }) {
			kept = append(kept, kmsg.DescribeConfigsResponseResourceConfig{Name: c.Name, ConfigType: c.ConfigType})
		}
	}
	return kept
}

// trimAborted drops the transactions that begin after the last whole batch. Kafka may list those.
func trimAborted(p *kmsg.FetchResponseTopicPartition) {
	last := int64(-1)
	for _, b := range wholeBatches(p.RecordBatches) {
		last = b.FirstOffset + int64(b.LastOffsetDelta)
	}
	p.AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return t.FirstOffset > last
	})
}
