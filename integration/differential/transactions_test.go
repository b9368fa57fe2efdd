package differential_test

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const transactionMillis = 15 * 60_000

func (s *session) setUpProducers() {
	s.producers = []*producer{{}, {}, {name: new(s.prefix + "old")}, {name: new(s.prefix + "new"), bumps: true}}
	for _, p := range s.producers {
		p.id, p.epoch = -1, -1
		s.init(p, s.coordinator(ofTransaction, *cmp.Or(p.name, new("any"))), firstInit(p))
	}
}

func firstInit(p *producer) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: p.name, TransactionTimeoutMillis: transactionMillis, ProducerID: -1, ProducerEpoch: -1}
}

func (s *session) drawProducer(transactional bool) *producer {
	if transactional {
		return pick(s, s.producers[2:]...)
	}
	return pick(s, s.producers[:2]...)
}

func (s *session) drawTransactionalID(p *producer) string {
	return mostly(s, *p.name, *p.name, "", s.prefix+"unknown")
}

func (s *session) initProducerID() {
	p := s.drawProducer(s.chance(85))
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = mostly(s, p.name, new("")), mostly[int32](s, transactionMillis, 0, -1, transactionMillis+1)
	if s.chance(50) {
		req.Version = s.versionWithin(kmsg.InitProducerID, 3, s.versions[kmsg.InitProducerID].highest)
		req.ProducerID, req.ProducerEpoch = mostly(s, p.id, strangeProducer, -1), p.epoch
		// We differ on another epoch once the present one has had a transaction, which lastMoves draws.
		if p.name == nil || s.transactionState(p).State == "Empty" || p.bumps && s.transactionState(p).State != "Ongoing" {
			req.ProducerEpoch = max(-1, p.epoch+pick[int16](s, 0, 0, -1, -1, -2, 1))
		}
	}
	s.init(p, s.aim(ofTransaction, *cmp.Or(req.TransactionalID, new("any"))), req)
}

// init asks again, as any client does, when Kafka has first to abort the open transaction.
func (s *session) init(p *producer, node int32, req *kmsg.InitProducerIDRequest) {
	if req.Version == 0 {
		req.Version = s.version(kmsg.InitProducerID)
	}
	var resp *kmsg.InitProducerIDResponse
	s.await("a producer id", func() bool {
		answer, err := s.send(node, req)
		s.must(err)
		resp = answer.(*kmsg.InitProducerIDResponse)
		return resp.ErrorCode != kerr.ConcurrentTransactions.Code && resp.ErrorCode != kerr.CoordinatorLoadInProgress.Code
	})
	if s.record(req, resp, nil); s.succeeded() {
		p.become(resp.ProducerID, resp.ProducerEpoch)
		p.enrolled, p.written = nil, nil
		if p.name != nil && s.chance(20) {
			p.bumps = !p.bumps
		}
	}
	if p.name != nil {
		s.awaitMarkers(p)
	}
}

// awaitMarkers returns once a transaction that has been decided is complete.
func (s *session) awaitMarkers(p *producer) {
	s.await("markers", func() bool { return !strings.HasPrefix(s.transactionState(p).State, "Prepare") })
	s.ask(s.coordinator(ofTransaction, *p.name), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.name}})
}

func (s *session) transactionState(p *producer) kmsg.DescribeTransactionsResponseTransactionState {
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.name}}
	return s.peek(s.coordinator(ofTransaction, *p.name), req).(*kmsg.DescribeTransactionsResponse).TransactionStates[0]
}

func (s *session) addPartitionsToTxn() { s.enroll(s.drawProducer(true), s.drawPartition()) }

func enrolment(p *producer, to partition) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: to.topic.name, Partitions: []int32{to.index}}},
	}
}

func (s *session) enroll(p *producer, to partition) {
	req := enrolment(p, to)
	req.TransactionalID = s.drawTransactionalID(p)
	if other := s.drawPartition(); other.topic != to.topic && s.chance(40) {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: other.topic.name, Partitions: []int32{other.index}})
	}
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	if s.ask(s.aim(ofTransaction, req.TransactionalID), req); s.succeeded() {
		p.enrolled = append(p.enrolled, to)
	}
}

func (s *session) endVersion(p *producer) int16 {
	if p.bumps {
		return bumpingEnd
	}
	return s.versionWithin(kmsg.EndTxn, 0, bumpingEnd-1)
}

func (s *session) endTxn() {
	p := s.drawProducer(true)
	req := &kmsg.EndTxnRequest{Version: s.endVersion(p), TransactionalID: s.drawTransactionalID(p), Commit: s.chance(55)}
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	for range pick(s, 1, 1, 2) { // as after a lost answer
		resp := s.askAsIs(s.aim(ofTransaction, req.TransactionalID), req).(*kmsg.EndTxnResponse)
		if !s.succeeded() {
			return
		}
		if p.enrolled, p.written = nil, nil; p.bumps {
			p.become(resp.ProducerID, resp.ProducerEpoch)
		}
		s.awaitMarkers(p)
		req.Commit = req.Commit != s.chance(25)
	}
}

func (s *session) abortTransactions() {
	for _, p := range s.producers {
		if p.name != nil {
			s.peek(s.coordinator(ofTransaction, *p.name), firstInit(p))
		}
	}
}
