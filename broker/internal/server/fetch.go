package server

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/replica"
)

const (
	maxFetchBytes = 50 << 20
	// heldBytes is how much of an answer is read at once. The rest is read as it is sent.
	heldBytes         = 64 << 10
	readCommitted     = 1
	firstWithSessions = 7
)

// fetch keeps no sessions (KIP-227), which it tells clients by a session id of 0.
func (s *Server) fetch(from caller, req *kmsg.FetchRequest) reply {
	if req.Version >= firstWithSessions && req.SessionEpoch != 0 && req.SessionEpoch != -1 { // the two that ask for a full fetch
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.ErrorCode = code(kafka.FetchSessionIDNotFound)
		return ready(resp)
	}
	return func() kmsg.Response {
		resp, wants := planFetch(req)
		watcher := replica.NewWatcher()
		defer func() {
			for _, w := range wants {
				w.forget(watcher)
			}
		}()
		s.poll(from, req, wants, watcher, false)
		return answerClient(resp, wants)
	}
}

// tally counts the batches of an answer: size bytes of at most limit, of which held are in memory.
type tally struct{ size, limit, held int }

// poll gathers batches until there are enough or the time is up. A follower's
// errors mostly do not end the wait: they mean that one of the two nodes is about to
// get a newer view, and answering at once would make the follower spin.
func (s *Server) poll(from caller, req *kmsg.FetchRequest, wants []*wanted, watcher replica.Watcher, follower bool) {
	timer := time.NewTimer(millis(req.MaxWaitMillis))
	defer timer.Stop()
	for sum := (tally{limit: min(int(req.MaxBytes), maxFetchBytes)}); ; {
		find, urgent := s.lookup(from), false
		find.sure = follower
		for _, w := range wants {
			if w.unchanged(find.view) {
				continue
			}
			need := sum.held + max(0, min(w.next.MaxBytes, sum.limit-sum.size))
			if granted, ok := from.room.ration(need); !ok {
				return
			} else if granted < need {
				sum.limit = sum.size + granted - sum.held
			}
			full, err := w.read(find, watcher, &sum)
			w.result.ErrorCode = code(err)
			urgent = urgent || full || w.result.DivergingEpoch.EndOffset >= 0 || err != nil && (!follower || errors.Is(err, kafka.OffsetOutOfRange))
		}
		from.room.set(sum.held)
		if urgent || sum.size >= int(req.MinBytes) {
			return
		}
		select {
		case <-watcher:
		case <-find.view.Outdated():
		case <-timer.C:
			return
		case <-from.Done():
			return
		}
	}
}

func planFetch(req *kmsg.FetchRequest) (resp *kmsg.FetchResponse, wants []*wanted) {
	resp = req.ResponseKind().(*kmsg.FetchResponse)
	resp.Topics = make([]kmsg.FetchResponseTopic, len(req.Topics))
	for i := range req.Topics {
		topic := &req.Topics[i]
		results, states := make([]kmsg.FetchResponseTopicPartition, len(topic.Partitions)), make([]wanted, len(topic.Partitions))
		resp.Topics[i] = kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results}
		for j := range topic.Partitions {
			w := &states[j]
			w.topic, w.topicID, w.takesEmpty, w.result = topic.Topic, topic.TopicID, req.Version >= firstWithEmptyBatches, &results[j]
			w.ask(&topic.Partitions[j], nil, req.IsolationLevel == readCommitted)
			wants = append(wants, w)
		}
	}
	return resp, wants
}
