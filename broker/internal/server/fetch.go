package server

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

const (
	maxFetchBytes = 50 << 20
	readCommitted = 1
)

// fetch keeps no sessions (KIP-227), which it tells clients by a session id of 0.
func (s *Server) fetch(from caller, req *kmsg.FetchRequest) reply {
	if req.SessionID != 0 {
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

// wanted is one partition of a fetch.
type wanted struct {
	topic     *kmsg.FetchRequestTopic
	partition *replica.Partition // nil until found
	// next asks for what follows the batches in result.
	next   replica.Fetch
	result *kmsg.FetchResponseTopicPartition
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
			added, full, err := w.read(find, watcher, limit-size, size == 0)
			size += added
			w.result.ErrorCode = code(err)
			urgent = urgent || full || w.result.DivergingEpoch.EndOffset >= 0 || err != nil && (follower == nil || errors.Is(err, kafka.OffsetOutOfRange))
		}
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
			wants = append(wants, wanted{topic: topic, result: &results[j], next: replica.Fetch{
				Follower:    follower,
				LeaderEpoch: p.CurrentLeaderEpoch,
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

// read adds up to room bytes to the result, or more if it is the first batch
// of the whole answer. full means that a limit kept something out, or that a
// follower has records to delete.
func (w *wanted) read(find *lookup, watcher replica.Watcher, room int, first bool) (added int, full bool, err error) {
	if w.partition == nil {
		if w.partition, err = find.partition(w.topic.Topic, w.topic.TopicID, w.result.Partition); err != nil {
			return 0, false, err
		}
	}
	ask := w.next
	if ask.MaxBytes = min(ask.MaxBytes, room); first {
		ask.MaxBytes = max(ask.MaxBytes, 1)
	}
	got, err := w.partition.Read(ask, watcher)
	if err != nil {
		w.result.RecordBatches = []byte{}
		return 0, false, err
	}
	w.result.HighWatermark, w.result.LastStableOffset, w.result.LogStartOffset = got.HighWatermark, got.Stable, got.Start
	if got.Diverging != nil {
		w.result.DivergingEpoch.Epoch, w.result.DivergingEpoch.EndOffset = got.Diverging.Epoch, got.Diverging.End
	}
	if len(got.Batches) > 0 && (first || len(got.Batches) <= ask.MaxBytes) {
		added = len(got.Batches)
		w.take(got)
	}
	return added, w.next.Offset < got.UpTo || ask.Follower != nil && ask.Start < min(got.Start, ask.Offset), nil
}

func (w *wanted) take(got replica.Fetched) {
	earlier := len(w.result.RecordBatches) > 0
	for _, t := range got.Aborted {
		if !earlier || t.First >= w.next.Offset { // or it is listed already
			w.result.AbortedTransactions = append(w.result.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: t.ProducerID, FirstOffset: t.First})
		}
	}
	batches := got.Batches
	if !earlier {
		w.result.RecordBatches = batches
	} else {
		w.result.RecordBatches = append(w.result.RecordBatches, batches...)
	}
	w.next.MaxBytes -= len(batches)
	for len(batches) > 0 {
		var b record.Batch
		b, batches, _ = record.Split(batches) // the log has checked
		w.next.Offset, w.next.LastEpoch = b.EndOffset(), b.LeaderEpoch()
	}
}
