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
		if p.name != nil {
			s.await("the transaction's coordinator", func() bool {
				return s.transactionState(p).ErrorCode == kerr.TransactionalIDNotFound.Code
			})
		}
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
		// We differ on another epoch during a transaction, which lastMoves draws.
		if req.ProducerID, req.ProducerEpoch = s.claim(p); p.name != nil && s.transactionState(p).State == "Ongoing" {
			req.ProducerEpoch = s.transactionState(p).ProducerEpoch
		}
		req.ProducerEpoch = mostly(s, req.ProducerEpoch, -1)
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

func (s *session) enroll(p *producer, to partition) {
	req := &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: s.drawTransactionalID(p), Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: to.topic.name, Partitions: []int32{to.index}}},
	}
	if other := s.drawPartition(); other.topic != to.topic && s.chance(40) {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: other.topic.name, Partitions: []int32{other.index}})
	}
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	if s.ask(s.aim(ofTransaction, req.TransactionalID), req); s.succeeded() {
		p.enrolled = append(p.enrolled, to)
	}
}

func (s *session) endTxn() {
	p := s.drawProducer(true)
	req := &kmsg.EndTxnRequest{Version: bumpingEnd, TransactionalID: s.drawTransactionalID(p), Commit: s.chance(55)}
	if !p.bumps {
		req.Version = s.versionWithin(kmsg.EndTxn, 0, bumpingEnd-1)
	}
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

// commitInTransaction gives each producer its own group. Which groups share a
// partition of the offsets topic, and so an enrolment, differs between clusters.
func (s *session) commitInTransaction() {
	i := s.rng.IntN(len(s.groups))
	p, g := s.producers[2+i], s.groups[i]
	req := &kmsg.TxnOffsetCommitRequest{Version: bumpingCommit, Group: g.name, Generation: -1}
	if !p.bumps {
		if req.Version = s.versionWithin(kmsg.TxnOffsetCommit, 0, bumpingCommit-1); s.chance(85) {
			add := &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.drawTransactionalID(p), Group: g.name}
			add.ProducerID, add.ProducerEpoch = s.claim(p)
			s.ask(s.aim(ofTransaction, add.TransactionalID), add)
		}
	}
	if s.chance(60) {
		who := s.drawIdentity(g)
		req.MemberID, req.InstanceID, req.Generation = who.id, who.instance, who.generation
	}
	for _, topic := range s.drawCommits(g) {
		want := kmsg.TxnOffsetCommitRequestTopic{Topic: topic.Topic}
		for _, c := range topic.Partitions {
			want.Partitions = append(want.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
				Partition: c.Partition, Offset: c.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata,
			})
		}
		req.Topics = append(req.Topics, want)
	}
	req.TransactionalID = s.drawTransactionalID(p)
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	s.askAsIs(s.aim(ofGroup, g.name), req)
	s.settle(g)
}

func (s *session) describeTransactions() {
	id := s.drawTransactionalID(s.drawProducer(true))
	s.ask(s.aim(ofTransaction, id), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}})
}

// listTransactions joins the answers of all nodes.
func (s *session) listTransactions() {
	req := kmsg.NewPtrListTransactionsRequest()
	req.Version = s.version(kmsg.ListTransactions)
	req.StateFilters = pick(s, nil, nil, []string{"Ongoing"}, []string{"Empty", "CompleteAbort", "CompleteCommit"}, []string{"ongoing"})
	req.ProducerIDFilters = pick(s, nil, nil, []int64{s.drawProducer(true).id})
	req.DurationFilterMillis = mostly[int64](s, -1, 1e13)
	req.TransactionalIDPattern = pick(s, nil, new(".*old"), new("old"), new("("))
	all := req.ResponseKind().(*kmsg.ListTransactionsResponse)
	for node := range int32(nodes) {
		answer, err := s.send(node+1, req)
		s.must(err)
		one := answer.(*kmsg.ListTransactionsResponse)
		all.ErrorCode, all.UnknownStateFilters = max(all.ErrorCode, one.ErrorCode), one.UnknownStateFilters
		all.TransactionStates = append(all.TransactionStates, one.TransactionStates...)
	}
	s.record(req, all, nil)
}

func (s *session) abortTransactions() {
	for _, p := range s.producers {
		if p.name != nil {
			s.peek(s.coordinator(ofTransaction, *p.name), firstInit(p))
		}
	}
}

// writeTxnMarkers draws only what must be refused. Kafka would write any other marker, and so could tear a transaction.
func (s *session) writeTxnMarkers() {
	p, to := s.drawProducer(true), s.drawPartition()
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: p.id, ProducerEpoch: p.epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: to.topic.name, Partitions: []int32{to.index}}},
	}
	node := s.anyNode()
	switch {
	case !to.exists():
	case len(p.stored[to]) > 0 && p.epoch > 0:
		node, marker.ProducerEpoch = to.leader(), p.epoch-1
	case len(to.topic.replicas[to.index]) > 1:
		node, s.notes = to.topic.replicas[to.index][1], []string{wrongNode}
	default:
		return
	}
	s.ask(node, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}})
}
