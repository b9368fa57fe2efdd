package server

import (
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
)

// maxDescribedProducers keeps an answer to about 32 MiB. Partitions beyond it get an error.
const maxDescribedProducers = 1 << 20

// describeProducers is answered by followers too, as in Kafka (KIP-664).
func (s *Server) describeProducers(from caller, req *kmsg.DescribeProducersRequest) reply {
	return func() kmsg.Response {
		resp, find, room := req.ResponseKind().(*kmsg.DescribeProducersResponse), s.lookup(from), maxDescribedProducers
		for _, topic := range req.Topics {
			answer := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				var p *replica.Partition
				var producers []log.Producer
				_, err := find.namedTopic(topic.Topic)
				if err == nil && room <= 0 {
					err = errTooManyProducers
				}
				if err == nil {
					p, err = find.partition(topic.Topic, byName, index)
				}
				if err == nil {
					producers = p.Producers()
				}
				room -= len(producers)
				answer.Partitions = append(answer.Partitions, kmsg.DescribeProducersResponseTopicPartition{
					Partition: index, ActiveProducers: activeProducers(producers), ErrorCode: code(err), ErrorMessage: message(err),
				})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	}
}

var errTooManyProducers = fmt.Errorf("the answer has over %d producers already; ask for fewer partitions: %w", maxDescribedProducers, kafka.InvalidRequest)

func activeProducers(producers []log.Producer) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	for _, p := range producers {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTime,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.OpenFrom,
		})
	}
	return active
}
