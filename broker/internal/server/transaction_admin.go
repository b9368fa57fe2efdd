package server

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/txn"
)

// maxPattern is the longest regular expression for transactional ids, in bytes.
const maxPattern = 1024

func (s *Server) listTransactions(_ caller, req *kmsg.ListTransactionsRequest) reply {
	return func() kmsg.Response {
		resp := req.ResponseKind().(*kmsg.ListTransactionsResponse)
		ids, err := s.Transactions.List()
		matches, badPattern := wholeMatch(text(req.TransactionalIDPattern))
		if resp.ErrorCode = code(cmp.Or(err, badPattern)); resp.ErrorCode != 0 {
			return resp
		}
		states, producers, now := filterOf(req.StateFilters), filterOf(req.ProducerIDFilters), time.Now().UnixMilli()
		resp.UnknownStateFilters = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(req.StateFilters))), txn.KnownState)
		slices.SortFunc(ids, func(a, b txn.Description) int { return cmp.Compare(a.ID, b.ID) })
		for _, d := range ids {
			old := req.DurationFilterMillis < 0 || now-d.Began > req.DurationFilterMillis
			if old && states.passes(d.State) && producers.passes(d.Producer.ID) && matches(d.ID) {
				resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
					TransactionalID: d.ID, ProducerID: d.Producer.ID, TransactionState: d.State,
				})
			}
		}
		return resp
	}
}

// wholeMatch takes RE2's syntax, as Kafka does. The empty pattern matches everything.
func wholeMatch(pattern string) (func(string) bool, error) {
	if len(pattern) > maxPattern {
		return nil, errBadPattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, errBadPattern
	}
	re.Longest()
	return func(s string) bool { return pattern == "" || re.FindString(s) == s }, nil
}

func (s *Server) describeTransactions(from caller, req *kmsg.DescribeTransactionsRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.DescribeTransactionsResponse), s.lookup(from)
		described := map[string]bool{}
		for _, id := range req.TransactionalIDs {
			d, err := s.Transactions.Describe(id)
			if described[id] && len(d.Partitions) > 0 { // or a small request could ask for gigabytes
				continue
			}
			described[id] = true
			resp.TransactionStates = append(resp.TransactionStates, kmsg.DescribeTransactionsResponseTransactionState{
				ErrorCode: code(err), TransactionalID: id, State: d.State, TimeoutMillis: int32(d.Timeout.Milliseconds()), StartTimestamp: d.Began,
				ProducerID: d.Producer.ID, ProducerEpoch: d.Producer.Epoch, Topics: find.byTopic(d.Partitions),
			})
		}
		return resp
	}
}

// byTopic leaves out the topics that have been deleted.
func (l *lookup) byTopic(partitions []controller.PartitionID) (topics []kmsg.DescribeTransactionsResponseTransactionStateTopic) {
	places := map[controller.TopicID]int{}
	for _, p := range partitions {
		t, err := l.topic("", p.Topic)
		if err != nil {
			continue
		}
		if _, ok := places[t.ID]; !ok {
			places[t.ID], topics = len(topics), append(topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: t.Name})
		}
		topic := &topics[places[t.ID]]
		topic.Partitions = append(topic.Partitions, p.Index)
	}
	return topics
}
