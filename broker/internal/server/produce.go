package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/intake"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

const (
	acksAll  = -1
	acksNone = 0

	// firstWithBatches is the first version that is not only advertised.
	firstWithBatches = 3
	// firstWithAbortable is the first version that knows errAbortable (KIP-890).
	firstWithAbortable = 11
)

type appended struct {
	receipt *replica.Receipt
	result  *kmsg.ProduceResponseTopicPartition
}

// produce appends at once, and keeps nothing that points into the request's frame.
func (s *Server) produce(from caller, req *kmsg.ProduceRequest) reply {
	if req.Version < firstWithBatches {
		return hangUp
	}
	resp := req.ResponseKind().(*kmsg.ProduceResponse)
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	find := s.lookup(from)
	checker := intake.Request{Lanes: s.Replicas.Lanes, Version: req.Version}
	var waiting []appended
	unfit := intake.Screen(req)
	var enrolled enrolment
	if unfit == nil && req.TransactionID != nil {
		enrolled = find.enrollTogether(req, &checker)
	}
	refused := false
	for i, topic := range req.Topics {
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		resp.Topics[i].Topic, resp.Topics[i].Partitions = topic.Topic, results
		for j, part := range topic.Partitions {
			results[j].Default()
			results[j].Partition = part.Partition
			if unfit != nil {
				refused = true
				failProduce(&results[j], unfit)
			} else if receipt, err := find.append(req, &checker, &enrolled, topic.Topic, part); err != nil {
				refused = true
				failProduce(&results[j], err)
			} else {
				waiting = append(waiting, appended{receipt, &results[j]})
			}
		}
	}
	if req.Acks == acksNone {
		if refused {
			return hangUp // the only way to make such a client refresh its metadata
		}
		return nil
	}
	deadline := time.Now().Add(millis(req.TimeoutMillis))
	return func() kmsg.Response {
		if awaitReceipts(from, deadline, waiting) && s.Tap != nil && s.Tap.DropAck() {
			return nil
		}
		return resp
	}
}

func awaitReceipts(ctx context.Context, deadline time.Time, waiting []appended) (acknowledged bool) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for _, w := range waiting {
		if err := w.receipt.Wait(ctx); err != nil {
			failProduce(w.result, err)
		} else {
			w.result.BaseOffset, w.result.LogStartOffset, acknowledged = w.receipt.Offset, w.receipt.Start, true
			w.result.LogAppendTime = w.receipt.AppendTime
		}
	}
	return acknowledged
}

func failProduce(result *kmsg.ProduceResponseTopicPartition, err error) {
	result.BaseOffset, result.ErrorCode, result.ErrorMessage = -1, code(err), message(err)
}

// admit finds a batch and its partition, unless it has a fault that comes before those of a transaction.
func (l *lookup) admit(req *kmsg.ProduceRequest, checker *intake.Request, topic string, part kmsg.ProduceRequestTopicPartition) (*replica.Partition, record.Batch, error) {
	p, absent := l.partition(topic, byName, part.Partition)
	if absent != nil && !errors.Is(absent, kafka.NotLeaderForPartition) {
		return nil, nil, absent
	}
	batch, err := checker.Split(part.Records)
	switch {
	case err != nil:
		return nil, nil, err
	case req.Acks < acksAll || req.Acks > 1:
		return nil, nil, kafka.InvalidRequiredAcks
	case controller.Internal(topic):
		return nil, nil, fmt.Errorf("only the broker writes to %s: %w", topic, kafka.InvalidTopic)
	}
	return p, batch, absent
}

// append looks for faults in Kafka's order, so that a batch with several gets the same error.
func (l *lookup) append(req *kmsg.ProduceRequest, checker *intake.Request, enrolled *enrolment, topic string, part kmsg.ProduceRequestTopicPartition) (*replica.Receipt, error) {
	p, batch, err := l.admit(req, checker, topic, part)
	if err != nil {
		return nil, err
	}
	t := l.view.Topics[topic]
	terms := replica.Terms{LeaderEpoch: replica.AnyEpoch, All: req.Acks == acksAll}
	if batch.Transactional() && batch.Stamp().ProducerID >= 0 {
		if terms, err = l.enrollBatch(req, enrolled, p, controller.PartitionID{Topic: t.ID, Index: part.Partition}, batch.Stamp()); err != nil {
			return nil, err
		}
	}
	if batch, err = checker.Take(batch, &t.Settings, time.Now()); err != nil {
		if t.Partitions[part.Partition].Leader != l.Self {
			err = kafka.NotLeaderForPartition
		}
		return nil, err
	}
	receipt, err := p.Append(batch, terms)
	if err == nil && receipt.Duplicate && l.Tap != nil {
		l.Tap.Duplicate(batch.Count())
	}
	return receipt, err
}
