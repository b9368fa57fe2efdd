package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/internal/progress"
	"github.com/onceward/onceward/internal/wire"
)

// commitSpacing is the least time between commits that nobody waits for. Each
// is a replicated write, which would otherwise compete with the messages.
const commitSpacing = 10 * time.Millisecond

// CommitSoon has the owner's progress committed in the background.
func (m *Member) CommitSoon() { m.soon.Raise() }

// CommitNow has the owner's progress committed as soon as the commit in flight,
// if any, is answered. It does not wait.
func (m *Member) CommitNow() { m.now.Raise() }

// offsetsTimeout leaves room for the 5 s that Kafka gives a commit to replicate.
func (m *Member) offsetsTimeout() time.Duration {
	return min(max(m.config.SessionTimeout, 2*time.Second), 10*time.Second)
}

// commitLoop keeps one commit in flight, so that none can overtake another, and
// each carries all that was finished meanwhile.
func (m *Member) commitLoop(ctx context.Context, g generation) error {
	for {
		if err := m.persist(ctx, "commit offsets", func() error { return m.commit(ctx, g) }); err != nil {
			return err
		}
		next := time.Now().Add(commitSpacing)
		select {
		case <-m.now:
			continue
		case <-m.soon:
		case <-ctx.Done():
			return ctx.Err()
		}
		select {
		case <-m.now:
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *Member) commit(ctx context.Context, g generation) error {
	checkpoints, stored := m.owner.Uncommitted()
	if len(checkpoints) == 0 {
		return nil
	}
	topics := map[string][]kmsg.OffsetCommitRequestTopicPartition{}
	for p, c := range checkpoints {
		if m.omitMetadata {
			c.Metadata = ""
		}
		topics[p.Topic] = append(topics[p.Topic],
			kmsg.OffsetCommitRequestTopicPartition{Partition: p.Number, Offset: c.Offset, LeaderEpoch: c.Epoch, Metadata: &c.Metadata})
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.config.GroupID, g.MemberID, m.instance, g.Generation
	for topic, partitions := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	err := m.offsets.call(ctx, m.offsetsTimeout(), func(ctx context.Context, conn kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return err
		}
		taken, err := readCommit(resp, len(checkpoints))
		stored(taken)
		return err
	})
	if errors.Is(err, kafka.OffsetMetadataTooLarge) && !m.omitMetadata {
		m.config.Logger.Warn("offset.metadata.max.bytes is below 4096, so messages finished out of order come again after a rebalance")
		m.omitMetadata = true
		return m.commit(ctx, g)
	}
	return err
}

// readCommit returns the partitions that were stored, and an error unless all were.
// Those of a deleted topic must not hold up the rest.
func readCommit(resp *kmsg.OffsetCommitResponse, asked int) (taken []Partition, err error) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if refusal := wire.Error(p.ErrorCode); refusal == nil {
				taken = append(taken, Partition{t.Topic, p.Partition})
			} else if err == nil || errors.Is(err, kafka.UnknownTopicOrPartition) {
				err = fmt.Errorf("topic %q partition %d: %w", t.Topic, p.Partition, refusal)
			}
		}
	}
	if err == nil && len(taken) < asked {
		err = fmt.Errorf("the coordinator answered for %d of %d partitions", len(taken), asked)
	}
	return taken, err
}

// Committed reads the group's offsets, whether or not the member runs.
func (m *Member) Committed(ctx context.Context, partitions []Partition) (Checkpoints, error) {
	l := link{coordinator: m.offsets.coordinator}
	defer l.hangUp()
	return m.fetchOffsets(ctx, &l, partitions, false)
}

// fetchOffsets takes a partition for one without an offset only if the
// coordinator says so in as many words. If stable, it waits for the
// transactions that have offsets pending (KIP-447).
func (m *Member) fetchOffsets(ctx context.Context, l *link, partitions []Partition, stable bool) (stored Checkpoints, err error) {
	if len(partitions) == 0 { // to ask for none is to ask for all
		return nil, nil
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = m.config.GroupID, stable
	for topic, numbers := range byTopic(partitions) {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: numbers})
	}
	err = m.persist(ctx, "fetch the committed offsets", func() error {
		return l.call(ctx, m.offsetsTimeout(), func(ctx context.Context, conn kmsg.Requestor) error {
			resp, err := req.RequestWith(ctx, conn)
			if err == nil {
				stored, err = readOffsets(resp, partitions)
			}
			return err
		})
	})
	return stored, err
}

func readOffsets(resp *kmsg.OffsetFetchResponse, asked []Partition) (Checkpoints, error) {
	if err := wire.Error(resp.ErrorCode); err != nil {
		return nil, err
	}
	answered := Checkpoints{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := wire.Error(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("topic %q partition %d: %w", t.Topic, p.Partition, err)
			}
			c := progress.Checkpoint{Offset: p.Offset, Epoch: p.LeaderEpoch}
			if p.Metadata != nil {
				c.Metadata = *p.Metadata
			}
			answered[Partition{t.Topic, p.Partition}] = c
		}
	}
	stored := make(Checkpoints, len(asked))
	for _, p := range asked {
		c, ok := answered[p]
		if !ok {
			return nil, fmt.Errorf("the coordinator said nothing of topic %q partition %d", p.Topic, p.Number)
		}
		stored[p] = c
	}
	return stored, nil
}
