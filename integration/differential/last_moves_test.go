package differential_test

import "github.com/twmb/franz-go/pkg/kmsg"

// lastMoves are slow, or draw what Kafka takes and we refuse, after which the states differ.
// One of them ends each stream, and gets a partition that has never been written to.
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
	func(s *session, to partition) {
		p := s.producers[2]
		node, req := s.coordinator(ofTransaction, *p.name), firstInit(p)
		s.init(p, node, firstInit(p))
		req.Version, req.ProducerID, req.ProducerEpoch = 4, p.id, p.epoch
		s.init(p, node, req)
		s.ask(node, enrolment(p, to))
		s.askAsIs(node, &kmsg.EndTxnRequest{Version: bumpingEnd - 1, TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch})
		s.awaitMarkers(p)
		s.notes = []string{"last epoch after a transaction"}
		s.init(p, node, req)
	},
	func(s *session, to partition) { s.timeOut(to, false) },
	func(s *session, to partition) { s.timeOut(to, true) },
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
	s.ask(node, enrolment(p, to))
	return p
}

// timeOut lets a transaction expire, and has its producer carry on unaware.
func (s *session) timeOut(to partition, bumps bool) {
	p := s.producers[2]
	node, hasty := s.coordinator(ofTransaction, *p.name), firstInit(p)
	hasty.TransactionTimeoutMillis = 4000 // Kafka gives its own writes no longer than this.
	s.init(p, node, hasty)
	write := func() {
		b := s.drawBatch()
		b.ProducerID, b.ProducerEpoch, b.FirstSequence, b.Attributes = p.id, p.epoch, 0, transactionalBit
		req := s.produceRequest(to, s.encode(b))
		if req.Version, req.TransactionID = bumpingProduce, p.name; !bumps {
			req.Version--
		}
		s.askAsIs(to.leader(), req)
	}
	if p.bumps = bumps; bumps {
		write()
	} else {
		s.ask(node, enrolment(p, to))
	}
	s.await("the time-out", func() bool { return s.transactionState(p).State == "CompleteAbort" })

	write()
	s.ask(node, enrolment(p, to))
	for _, commit := range []bool{true, false} {
		s.askAsIs(node, &kmsg.EndTxnRequest{Version: s.endVersion(p), TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit})
	}
	again := firstInit(p)
	again.Version, again.ProducerID, again.ProducerEpoch = pick[int16](s, 3, 4), p.id, p.epoch
	s.init(p, node, again)
}
