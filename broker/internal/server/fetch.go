package server

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/replica"
)

const (
	maxFetchBytes     = 50 << 20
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
	return func() kmsg.Response { return s.poll(from, req, nil) }
}

func (s *Server) followerFetch(from caller, req *peer.Fetch) reply {
	follower := &controller.Registration{Node: req.ReplicaState.ID, Epoch: req.ReplicaState.Epoch}
	req.MinBytes = 1
	return func() kmsg.Response { return s.poll(from, req.FetchRequest, follower) }
}

// poll gathers batches until there are enough or the time is up. A follower's
// errors mostly do not end the wait: they mean that one of the two nodes is about to
// get a newer view, and answering at once would make the follower spin.
func (s *Server) poll(from caller, req *kmsg.FetchRequest, follower *controller.Registration) *kmsg.FetchResponse {
	resp, wants := planFetch(req, follower)
	watcher := replica.NewWatcher()
	defer func() {
		for i := range wants {
			if p := wants[i].partition; p != nil {
				p.Forget(watcher)
			}
		}
	}()
	timer := time.NewTimer(millis(req.MaxWaitMillis))
	defer timer.Stop()

	for size, limit := 0, min(int(req.MaxBytes), maxFetchBytes); ; {
		find, urgent := s.lookup(from), false
		find.sure = follower != nil
		for i := range wants {
			w := &wants[i]
			need := size + max(0, min(w.next.MaxBytes, limit-size))
			if granted, ok := from.room.ration(need); !ok {
				return resp
			} else if granted < need {
				limit = granted
			}
			added, full, err := w.read(find, watcher, limit-size, size == 0)
			size += added
			w.result.ErrorCode = code(err)
			urgent = urgent || full || w.result.DivergingEpoch.EndOffset >= 0 || err != nil && (follower == nil || errors.Is(err, kafka.OffsetOutOfRange))
		}
		from.room.set(size)
		if urgent || size >= int(req.MinBytes) {
			return resp
		}
		select {
		case <-watcher:
		case <-find.view.Outdated():
		case <-timer.C:
			return resp
		case <-from.Done():
			return resp
		}
	}
}

func planFetch(req *kmsg.FetchRequest, follower *controller.Registration) (resp *kmsg.FetchResponse, wants []wanted) {
	resp = req.ResponseKind().(*kmsg.FetchResponse)
	resp.Topics = make([]kmsg.FetchResponseTopic, len(req.Topics))
	for i := range req.Topics {
		topic := &req.Topics[i]
		results := make([]kmsg.FetchResponseTopicPartition, len(topic.Partitions))
		resp.Topics[i] = kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results}
		for j, p := range topic.Partitions {
			results[j].Default()
			if req.IsolationLevel == readCommitted {
				results[j].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
			}
			results[j].Partition, results[j].HighWatermark, results[j].RecordBatches = p.Partition, -1, []byte{}
			wants = append(wants, wanted{topic: topic, takesEmpty: req.Version >= firstWithEmptyBatches, result: &results[j], next: replica.Fetch{
				Follower:    follower,
				LeaderEpoch: max(p.CurrentLeaderEpoch, replica.AnyEpoch),
				Offset:      p.FetchOffset,
				LastEpoch:   p.LastFetchedEpoch,
				MaxBytes:    int(p.PartitionMaxBytes),
				Committed:   req.IsolationLevel == readCommitted,
				Start:       p.LogStartOffset,
			}})
		}
	}
	return resp, wants
}
