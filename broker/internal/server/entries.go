package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
)

// maxEntries has room for every partition, each in a topic of its own, twice over.
const maxEntries = 4 * controller.MaxPartitions

// entries counts the topics, partitions and groups that a request names. Each
// costs far more to answer than to ask.
func entries(req kmsg.Request) int {
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		return count(req.Topics, func(t kmsg.ProduceRequestTopic) int { return len(t.Partitions) })
	case *kmsg.FetchRequest:
		return count(req.Topics, func(t kmsg.FetchRequestTopic) int { return len(t.Partitions) })
	case *peer.Fetch:
		return entries(req.FetchRequest)
	case *kmsg.ListOffsetsRequest:
		return count(req.Topics, func(t kmsg.ListOffsetsRequestTopic) int { return len(t.Partitions) })
	case *kmsg.OffsetForLeaderEpochRequest:
		return count(req.Topics, func(t kmsg.OffsetForLeaderEpochRequestTopic) int { return len(t.Partitions) })
	case *kmsg.OffsetCommitRequest:
		return count(req.Topics, func(t kmsg.OffsetCommitRequestTopic) int { return len(t.Partitions) })
	case *kmsg.OffsetFetchRequest:
		return count(req.Topics, func(t kmsg.OffsetFetchRequestTopic) int { return len(t.Partitions) }) +
			count(req.Groups, func(g kmsg.OffsetFetchRequestGroup) int {
				if g.Topics == nil { // which asks for all, and so counts for many
					return maxEntries / 256
				}
				return count(g.Topics, func(t kmsg.OffsetFetchRequestGroupTopic) int { return len(t.Partitions) })
			})
	case *kmsg.AddPartitionsToTxnRequest:
		return count(req.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) int { return len(t.Partitions) })
	case *kmsg.TxnOffsetCommitRequest:
		return count(req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) int { return len(t.Partitions) })
	case *kmsg.DeleteRecordsRequest:
		return count(req.Topics, func(t kmsg.DeleteRecordsRequestTopic) int { return len(t.Partitions) })
	case *kmsg.DeleteTopicsRequest:
		return len(req.Topics) + len(req.TopicNames)
	case *kmsg.CreatePartitionsRequest:
		return len(req.Topics)
	case *kmsg.LeaveGroupRequest:
		return len(req.Members)
	case *kmsg.MetadataRequest:
		return len(req.Topics)
	case *kmsg.CreateTopicsRequest:
		return len(req.Topics)
	case *kmsg.FindCoordinatorRequest:
		return len(req.CoordinatorKeys)
	}
	return 0
}

func count[T any](items []T, inner func(T) int) int {
	n := len(items)
	for _, item := range items {
		n += inner(item)
	}
	return n
}
