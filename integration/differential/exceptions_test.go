package differential_test

import (
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// exception is a way in which we answer unlike Kafka on purpose.
type exception struct {
	key kmsg.Key
	// request is a pattern for the step's version, notes and fields.
	request string
	// ours and kafka are the two error codes. An empty one stands for any.
	ours, kafka string
	reason      string
}

const thrown = "UNKNOWN_SERVER_ERROR"

var exceptions = []*exception{
	{kmsg.Produce, `"(unknown codec|records cut short|wrong offset, compressed)"`, "INVALID_RECORD", thrown, "Kafka's decoder throws."},
	{kmsg.Fetch, `PartitionMaxBytes:-1`, "", thrown, "Kafka throws on a negative limit. We serve the first batch, as under a limit of 0."},
	{kmsg.DescribeTopicPartitions, `\{\}`, "INVALID_TOPIC_EXCEPTION", thrown, "Kafka throws on an empty name."},
	{kmsg.Produce, `"wrong offset"`, "INVALID_RECORD", noError, "Kafka stores the record at an offset outside its batch, so that a consumer skips others."},
	{kmsg.Produce, `"gap in an empty partition"`, "OUT_OF_ORDER_SEQUENCE_NUMBER", noError, "The batch may have overtaken the first, which would then be lost."},
	{kmsg.Produce, `"gap before a transaction's first batch"`, "OUT_OF_ORDER_SEQUENCE_NUMBER", noError, "Likewise, since a first batch can be refused for a moment."},
	{kmsg.InitProducerID, `"other epoch during a transaction"`, "PRODUCER_FENCED", noError, "Kafka aborts before it checks the epoch, so a fenced producer can fence its successor."},
	{kmsg.Fetch, `v1[1-3] .*"wrong node"`, "NOT_LEADER_FOR_PARTITION", "", "Only leaders serve clients. Kafka's followers do too (KIP-392), but only a leader would send a client to one."},
}

func excuse(ours, kafka step) *exception {
	for _, e := range exceptions {
		if e.key == ours.key && hasCode(ours, e.ours) && hasCode(kafka, e.kafka) &&
			regexp.MustCompile(e.request).MatchString(ours.String()) {
			return e
		}
	}
	return nil
}

func hasCode(s step, code string) bool { return code == "" || slices.Contains(s.codes, code) }

// lastMoves draw what Kafka takes and we refuse. The states then differ, so one of them ends each stream.
var lastMoves = []func(s *session, to partition){
	func(s *session, to partition) {
		b := s.drawBatch()
		b.Attributes, b.records[0].OffsetDelta = 0, 7
		s.produceLast("wrong offset", nil, to, b)
	},
	func(s *session, to partition) {
		b, p := s.drawBatch(), s.producers[0]
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = p.id, p.epoch, 3
		s.produceLast("gap in an empty partition", nil, to, b)
	},
	func(s *session, to partition) {
		b, p := s.drawBatch(), s.beginLast(to)
		s.produceLast("before the transaction", nil, to, b)
		b.ProducerID, b.ProducerEpoch, b.FirstSequence, b.Attributes = p.id, p.epoch, 3, transactionalBit
		s.produceLast("gap before a transaction's first batch", p.name, to, b)
	},
	func(s *session, to partition) {
		p := s.beginLast(to)
		req := firstInit(p)
		req.Version, req.ProducerID, req.ProducerEpoch, s.notes = 4, p.id, p.epoch+1, []string{"other epoch during a transaction"}
		s.init(p, s.coordinator(ofTransaction, *p.name), req)
	},
}

func (s *session) produceLast(note string, transactionalID *string, to partition, b batch) {
	req := s.produceRequest(to, s.encode(b))
	req.Version, req.TransactionID, s.notes = bumpingProduce-1, transactionalID, []string{note}
	s.askAsIs(to.leader(), req)
}

func (s *session) beginLast(to partition) *producer {
	p := s.producers[2]
	node := s.coordinator(ofTransaction, *p.name)
	s.init(p, node, firstInit(p))
	s.ask(node, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: to.topic.name, Partitions: []int32{to.index}}},
	})
	return p
}
