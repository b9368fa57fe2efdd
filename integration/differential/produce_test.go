package differential_test

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// strangeProducer is an id that no cluster has given out.
	strangeProducer = 1 << 40
	timeoutMillis   = 60_000
)

// The first versions of the transaction protocol in which each end bumps the epoch (KIP-890).
const bumpingProduce, bumpingCommit, bumpingEnd = 12, 5, 5

type producer struct {
	// name is the transactional id, if any.
	name *string
	// bumps chooses the newer transaction protocol.
	bumps bool
	id    int64
	epoch int16
	// stored has the batches that were acknowledged in this epoch.
	stored map[partition][]batch
	// enrolled and written are of the open transaction.
	enrolled, written []partition
}

func (p *producer) become(id int64, epoch int16) {
	if id != p.id || epoch != p.epoch {
		p.id, p.epoch, p.stored = id, epoch, map[partition][]batch{}
	}
}

func (p *producer) forget(t *topic) {
	maps.DeleteFunc(p.stored, func(to partition, _ []batch) bool { return to.topic == t })
}

func (p *producer) nextSequence(to partition) int32 {
	if stored := p.stored[to]; len(stored) > 0 {
		return stored[len(stored)-1].FirstSequence + stored[len(stored)-1].NumRecords
	}
	return 0
}

// claim returns who a request says that it is from.
func (s *session) claim(p *producer) (id int64, epoch int16) {
	switch {
	case p.epoch > 0 && s.odd(7, "last epoch"):
		return p.id, p.epoch - 1
	case p.epoch > 1 && s.odd(3, "old epoch"):
		return p.id, p.epoch - 2
	case s.odd(3, "next epoch"):
		return p.id, p.epoch + 1
	case p.name != nil && s.odd(3, "strange producer"):
		return strangeProducer, p.epoch
	}
	return p.id, p.epoch
}

func (s *session) produceRequest(to partition, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{
		Version: s.version(kmsg.Produce), Acks: -1, TimeoutMillis: timeoutMillis,
		Topics: []kmsg.ProduceRequestTopic{{Topic: to.topic.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: to.index, Records: records}}}},
	}
}

func (s *session) producePlain() {
	to := mostly(s, s.drawPartition(), partition{topic: &topic{name: "__consumer_offsets"}})
	req := s.produceRequest(to, s.encode(s.drawBatch()))
	req.Acks = mostly(s, pick[int16](s, -1, -1, 1, 0), 2, -2)
	if other, ok := s.companion(to); ok {
		req.Topics = append(req.Topics, s.produceRequest(other, s.encode(s.drawBatch())).Topics...)
		defer s.awaitReplication(other)
	}
	s.askAsIs(s.aimAt(to), req)
	s.awaitReplication(to)
}

func (s *session) produceFlawed() {
	to := s.drawPartition()
	req := s.produceRequest(to, s.spoil(s.drawBatch()))
	req.Version = s.versionWithin(kmsg.Produce, 3, s.versions[kmsg.Produce].highest)
	s.askAsIs(s.aimAt(to), req)
}

func (s *session) produceIdempotent() { s.produceAs(s.drawProducer(false), s.drawPartition()) }

func (s *session) produceTransactional() {
	p, to := s.drawProducer(true), s.drawPartition()
	if !p.bumps && !slices.Contains(p.enrolled, to) && s.chance(85) {
		s.enroll(p, to)
	}
	s.produceAs(p, to)
}

// drawSequence returns false if it made b a repeat.
func (s *session) drawSequence(p *producer, to partition, b *batch) (fresh bool) {
	stored := p.stored[to]
	b.FirstSequence = p.nextSequence(to)
	// Kafka holds a producer to the lowest sequence that it had to ask the coordinator about, even if that was refused.
	mayGoBack := p.name == nil || slices.Contains(p.written, to) && b.ProducerEpoch <= p.epoch
	// We differ on a gap before the first batch, which lastMoves draws.
	maySkip := len(stored) > 0 || p.name == nil && (!to.exists() || s.offset(to, latest) > 0)
	switch {
	case mayGoBack && b.ProducerEpoch != p.epoch && s.chance(60):
		b.FirstSequence = 0
	case mayGoBack && len(stored) > 0 && s.odd(20, "repeat"):
		*b = pick(s, stored[max(0, len(stored)-7):]...)
		return false
	case maySkip && s.odd(8, "gap"):
		b.FirstSequence += 1 + s.rng.Int32N(3)
	case mayGoBack && b.FirstSequence > 0 && s.odd(5, "overlap"):
		b.FirstSequence--
	}
	return true
}

func (s *session) produceAs(p *producer, to partition) {
	b := s.drawBatch()
	b.ProducerID, b.ProducerEpoch = s.claim(p)
	if p.name != nil && (!slices.Contains(p.written, to) || !s.odd(6, "outside the transaction")) {
		b.Attributes |= transactionalBit
	}
	fresh := s.drawSequence(p, to, &b)
	req := s.produceRequest(to, s.encode(b))
	if req.TransactionID = p.name; p.name == nil {
		req.Version = s.versionWithin(kmsg.Produce, 3, s.versions[kmsg.Produce].highest)
	} else {
		if req.Version = bumpingProduce; !p.bumps {
			req.Version = s.versionWithin(kmsg.Produce, 3, bumpingProduce-1)
		}
		req.TransactionID = mostly(s, p.name, p.name, p.name, nil, new(s.prefix+"unknown"))
	}
	s.askAsIs(s.aimAt(to), req)
	if s.succeeded() && fresh && b.ProducerID == p.id {
		p.become(b.ProducerID, b.ProducerEpoch)
		if p.stored[to] = append(p.stored[to], b); b.Attributes&transactionalBit != 0 {
			p.written = append(p.written, to)
		}
	}
}

// succeeded tells whether the last answer was free of errors.
func (s *session) succeeded() bool { return s.steps[len(s.steps)-1].succeeded() }

// awaitReplication waits for the high watermark to pass a write that did not.
func (s *session) awaitReplication(p partition) {
	if !p.exists() {
		return
	}
	req := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: p.topic.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1}},
	}}}
	end := s.peek(p.leader(), req).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0].EndOffset
	s.await("replication", func() bool { return s.offset(p, latest) >= end })
}

func (s *session) describeProducers() {
	p := s.drawPartition()
	node := s.anyNode()
	if p.exists() {
		node = p.leader() // Kafka's followers answer too, from a log that may lag.
	}
	s.ask(node, &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.index}}}})
}
