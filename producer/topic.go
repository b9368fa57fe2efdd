package producer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

// newTopicGrace is how long brokers may deny a topic before we believe them.
// One that was just created takes a moment to reach them all.
const newTopicGrace = time.Second

// topic is a topic that has been seen to exist.
type topic struct {
	name       string
	id         [16]byte
	partitions []*partition // every one it ever had, since each holds its sequence
	numbers    []int        // of those that it has now: 0, 1, 2, ...
	turn       int          // where messages without a key are going
}

// place picks the partition. Messages without a key fill one batch, then move
// to the next partition.
func (t *topic) place(key []byte) *partition {
	if key != nil {
		return t.partitions[kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: key}, t.numbers...)]
	}
	if t.turn >= len(t.numbers) || !t.partitions[t.turn].gathering() {
		t.turn = (t.turn + 1) % len(t.numbers)
	}
	return t.partitions[t.turn]
}

// stickyBytes is how much of a batch messages without a key fill before they move on.
const stickyBytes = 64 << 10

func (part *partition) gathering() bool {
	b := part.open()
	return b != nil && b.records.Size() < stickyBytes
}

// adopt brings t into line with fresh metadata. It needs p.mu.
func (p *Producer) adopt(t *topic, known *cluster.Topic) {
	if known.Err != nil {
		return // the leaders that we have will say so too, and say whether to retry
	}
	if known.ID != t.id {
		t.id, t.numbers = known.ID, t.numbers[:0]
	}
	for i, where := range known.Partitions {
		if i == len(t.partitions) {
			part := &partition{lane: lane{identity: p.identity}, topic: t, index: int32(i)}
			t.partitions, p.partitions = append(t.partitions, part), append(p.partitions, part)
		}
		if i == len(t.numbers) {
			t.numbers = append(t.numbers, i)
		}
		t.partitions[i].follow(where.Leader)
	}
	for _, gone := range t.partitions[len(t.numbers):] {
		gone.abort(fmt.Errorf("the topic was re-created with %d partitions: %w", len(t.numbers), kafka.UnknownTopicOrPartition))
		p.settle(gone)
	}
}

// lookup is the search for a topic, which all who wait for that topic share.
type lookup struct {
	ctx     context.Context // ends when the search does, or nobody waits for it
	cancel  context.CancelFunc
	waiting int
	err     error // the latest; final once ctx has ended
}

// lookUp waits until the topic is known and the producer has an identity.
func (p *Producer) lookUp(ctx context.Context, name string) (*topic, error) {
	if err := cluster.CheckTopicName(name); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, ErrClosed
	}
	l := p.lookups[name]
	if l == nil || l.ctx.Err() != nil {
		l = p.startLookup(name)
	}
	l.waiting++
	p.mu.Unlock()
	select {
	case <-l.ctx.Done():
	case <-ctx.Done():
	}
	p.mu.Lock()
	if l.waiting--; l.waiting == 0 {
		l.cancel()
		if p.lookups[name] == l {
			delete(p.lookups, name)
		}
	}
	switch t := (*p.topics.Load())[name]; {
	case p.closed:
		return nil, ErrClosed
	case ctx.Err() != nil && l.err != nil:
		return nil, fmt.Errorf("%w (last attempt: %s)", whyEnded(ctx), l.err.Error())
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no broker has answered yet: %w", whyEnded(ctx))
	case t != nil:
		return t, nil
	default:
		return nil, l.err
	}
}

func (p *Producer) startLookup(name string) *lookup {
	ctx, cancel := context.WithCancel(p.accepting)
	l := &lookup{ctx: ctx, cancel: cancel}
	p.lookups[name] = l
	p.network.Go(func() {
		defer cancel()
		var asker asker
		var deniedAt time.Time
		for pause := retry.New(firstPause, longestPause); ; p.cluster.Rotate() {
			err := asker.ask(ctx, func(ctx context.Context) error { return p.learnTopic(ctx, name) })
			if err == nil || ctx.Err() != nil {
				return
			}
			p.mu.Lock()
			l.err = err
			p.mu.Unlock()
			denied := errors.Is(err, kafka.UnknownTopicOrPartition)
			if denied && deniedAt.IsZero() {
				deniedAt = time.Now()
			}
			if !wire.Retriable(err) || denied && time.Since(deniedAt) > newTopicGrace || pause.Wait(ctx) != nil {
				return
			}
		}
	})
	return l
}

func (p *Producer) learnTopic(ctx context.Context, name string) error {
	if err := p.cluster.Refresh(ctx, name); err != nil {
		return err
	}
	known := p.cluster.Topic(name)
	if known == nil {
		return kafka.UnknownTopicOrPartition
	}
	if known.Err != nil {
		return known.Err
	}
	if err := p.identify(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if topics := *p.topics.Load(); topics[name] == nil {
		topics = maps.Clone(topics)
		topics[name] = &topic{name: name}
		p.adopt(topics[name], known)
		p.topics.Store(&topics)
	}
	return nil
}
