package producer

import (
	"cmp"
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
	switch t := p.existing(name); {
	case p.closed:
		return nil, ErrClosed
	case ctx.Err() != nil && l.err != nil:
		return nil, fmt.Errorf("%w (last attempt: %s)", whyEnded(ctx), l.err.Error())
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no broker has answered yet: %w", whyEnded(ctx))
	case t != nil:
		return t, nil
	default:
		return nil, cmp.Or(l.err, errTopicDeleted)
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
	if topics := *p.topics.Load(); topics[name] != nil {
		p.adopt(topics[name], known)
	} else {
		topics = maps.Clone(topics)
		topics[name] = &topic{name: name, id: known.ID}
		p.adopt(topics[name], known)
		p.topics.Store(&topics)
	}
	return nil
}
