package producer

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire"
)

const (
	maxOffsets = 1 << 16       // in one GroupOffsets
	maxString  = math.MaxInt16 // in bytes, as in all of Kafka's protocol
)

// GroupOffsets is what a member of a consumer group has finished, for a
// transaction to commit. The coordinator refuses it unless the member still
// belongs to the group in that generation.
//
// consumer.Transform does this for you: fill one in only for messages that another
// client has read. A Generation or LeaderEpoch of 0 is a real one; none is -1.
type GroupOffsets struct {
	GroupID    string
	MemberID   string // empty, with Generation -1, for a caller that is in no group
	InstanceID string // of a static member, or empty
	Generation int32
	Offsets    []Offset // at most 65,536
}

// Offset is where a group is to resume in one partition.
type Offset struct {
	Topic       string
	Partition   int
	Offset      int64 // of the next message to read
	LeaderEpoch int32 // of the last message read, or -1
	Metadata    string
}

// CommitOffsets makes the group's offsets part of the transaction: they take
// effect if it commits. A refusal wraps the broker's kafka.Error, which is
// IllegalGeneration, UnknownMemberId or FencedInstanceID if the partitions may
// have gone to another member.
func (tx *Tx) CommitOffsets(ctx context.Context, offsets GroupOffsets) error {
	if err := tx.commitOffsets(ctx, offsets); err != nil {
		return tx.check(fmt.Errorf("offsets of group %.300q: %w", offsets.GroupID, err))
	}
	return nil
}

// offsetsOffer is a call of CommitOffsets on its way to drive.
type offsetsOffer struct {
	request *kmsg.TxnOffsetCommitRequest
	result  chan error
}

func (tx *Tx) commitOffsets(ctx context.Context, offsets GroupOffsets) error {
	req, err := offsets.request()
	if err != nil || len(req.Topics) == 0 {
		return err
	}
	if ctx.Err() != nil {
		return whyEnded(ctx)
	}
	offer := offsetsOffer{req, make(chan error, 1)}
	for offers := tx.offers; ; offers = nil {
		select {
		case offers <- offer:
		case err := <-offer.result:
			return err
		case <-ctx.Done():
			return whyEnded(ctx)
		case <-tx.ctx.Done():
			return tx.failure()
		}
	}
}

func (g GroupOffsets) request() (*kmsg.TxnOffsetCommitRequest, error) {
	switch {
	case g.GroupID == "":
		return nil, errors.New("GroupID is empty")
	case max(len(g.GroupID), len(g.MemberID), len(g.InstanceID)) > maxString:
		return nil, fmt.Errorf("an id is longer than %d bytes", maxString)
	case len(g.Offsets) > maxOffsets:
		return nil, fmt.Errorf("there are %d, and the limit is %d", len(g.Offsets), maxOffsets)
	}
	req := &kmsg.TxnOffsetCommitRequest{Group: g.GroupID, MemberID: g.MemberID, Generation: g.Generation}
	if g.InstanceID != "" {
		req.InstanceID = &g.InstanceID
	}
	type place struct {
		topic     string
		partition int
	}
	seen, byTopic := map[place]bool{}, map[string][]kmsg.TxnOffsetCommitRequestTopicPartition{}
	for _, o := range g.Offsets {
		if err := o.check(); err != nil {
			return nil, err
		}
		if seen[place{o.Topic, o.Partition}] {
			return nil, fmt.Errorf("topic %q, partition %d is named twice", o.Topic, o.Partition)
		}
		seen[place{o.Topic, o.Partition}] = true
		byTopic[o.Topic] = append(byTopic[o.Topic], kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: int32(o.Partition), Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata,
		})
	}
	for name, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: name, Partitions: partitions})
	}
	return req, nil
}

func (o Offset) check() error {
	switch {
	case o.Partition < 0 || o.Partition > math.MaxInt32 || o.Offset < 0:
		return fmt.Errorf("topic %.300q cannot have partition %d with offset %d", o.Topic, o.Partition, o.Offset)
	case len(o.Metadata) > maxString:
		return fmt.Errorf("the Metadata of topic %.300q, partition %d is longer than %d bytes", o.Topic, o.Partition, maxString)
	}
	return cluster.CheckTopicName(o.Topic)
}

func (s *session) commitOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) error {
	s.open = true
	if s.protocol == explicit {
		if err := s.enrolGroup(ctx, req.Group); err != nil {
			return err
		}
	}
	if s.group.key != req.Group {
		s.group.hangUp()
		s.group.key = req.Group
	}
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = s.id, s.identity.id, s.identity.epoch
	return s.group.persist(ctx, "commit offsets", func(ctx context.Context, broker kmsg.Requestor) error {
		resp, err := broker.Request(ctx, s.protocol.speak(req))
		if err != nil {
			return err
		}
		var answers tally
		for _, t := range req.Topics {
			answers.missing += len(t.Partitions)
		}
		for _, t := range resp.(*kmsg.TxnOffsetCommitResponse).Topics {
			for _, answer := range t.Partitions {
				answers.add(t.Topic, answer.Partition, answer.ErrorCode)
			}
		}
		return answers.result()
	})
}

func (s *session) enrolGroup(ctx context.Context, group string) error {
	req := &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.id, ProducerID: s.identity.id, ProducerEpoch: s.identity.epoch, Group: group}
	return s.coordinator.persist(ctx, "add the group to the transaction", func(ctx context.Context, broker kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, broker)
		if err != nil {
			return err
		}
		return wire.Error(resp.ErrorCode)
	})
}
