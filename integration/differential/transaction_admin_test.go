package differential_test

import "github.com/twmb/franz-go/pkg/kmsg"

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
