package group

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

// firstLook is how soon a missing topic is looked for again.
const firstLook = 20 * time.Millisecond

// topicView is a topic as far as assignment goes. It is zero for one that does not exist.
type topicView struct {
	id         [16]byte
	partitions int
}

type topicViews map[string]topicView

func (v topicViews) counts() map[string]int {
	counts := make(map[string]int, len(v))
	for name, topic := range v {
		counts[name] = topic.partitions
	}
	return counts
}

func (m *Member) viewTopics(ctx context.Context, topics []string) (topicViews, error) {
	if err := m.config.Cluster.Refresh(ctx, topics...); err != nil {
		return nil, m.control.coordinator.noteSilence(ctx, err)
	}
	views := make(topicViews, len(topics))
	for _, name := range topics {
		views[name] = topicView{}
		switch topic := m.config.Cluster.Topic(name); {
		case topic == nil:
		case topic.Err == nil:
			views[name] = topicView{topic.ID, len(topic.Partitions)}
		case !wire.Retriable(topic.Err) && slices.Contains(m.config.Topics, name):
			return nil, fmt.Errorf("topic %q: %w", name, topic.Err)
		}
	}
	return views, nil
}

// watchTopics asks for a rebalance when there are more partitions than g was made
// for. Fewer count only in a topic created anew; else a stale broker reports them.
func (m *Member) watchTopics(ctx context.Context, g generation) error {
	first := m.config.RefreshInterval
	missing := slices.DeleteFunc(slices.Clone(m.config.Topics), func(topic string) bool { return g.topics[topic].partitions > 0 })
	if len(missing) > 0 {
		m.config.Logger.Warn("waiting for topics to be created", "topics", missing)
		first = min(first, firstLook)
	}
	topics := slices.Collect(maps.Keys(g.topics))
	for pause := retry.New(first, m.config.RefreshInterval); pause.Wait(ctx) == nil; {
		if len(missing) > 0 {
			m.config.Cluster.Rotate()
		}
		views, err := m.viewTopics(ctx, topics)
		if err != nil && !wire.Retriable(err) {
			return err
		}
		for topic, now := range views {
			then := g.topics[topic]
			if now.partitions > then.partitions || now.partitions > 0 && now.partitions < then.partitions && now.id != then.id {
				m.Rejoin()
			}
		}
	}
	return ctx.Err()
}
