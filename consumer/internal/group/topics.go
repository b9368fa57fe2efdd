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

// countPartitions gives 0 for a topic that does not exist yet.
func (m *Member) countPartitions(ctx context.Context, topics []string) (map[string]int, error) {
	if err := m.config.Cluster.Refresh(ctx, topics...); err != nil {
		return nil, m.control.coordinator.noteSilence(ctx, err)
	}
	counts := make(map[string]int, len(topics))
	for _, name := range topics {
		counts[name] = 0
		switch topic := m.config.Cluster.Topic(name); {
		case topic == nil:
		case topic.Err == nil:
			counts[name] = len(topic.Partitions)
		case !wire.Retriable(topic.Err) && slices.Contains(m.config.Topics, name):
			return nil, fmt.Errorf("topic %q: %w", name, topic.Err)
		}
	}
	return counts, nil
}

// watchTopics asks for a rebalance when there are more partitions than g was
// made for. Fewer are ignored, since that is what a stale broker reports.
func (m *Member) watchTopics(ctx context.Context, g generation, rebalance chan<- struct{}) error {
	first := m.config.RefreshInterval
	missing := slices.DeleteFunc(slices.Clone(m.config.Topics), func(topic string) bool { return g.counts[topic] > 0 })
	if len(missing) > 0 {
		m.config.Logger.Warn("waiting for topics to be created", "topics", missing)
		first = min(first, firstLook)
	}
	topics := slices.Collect(maps.Keys(g.counts))
	for pause := retry.New(first, m.config.RefreshInterval); pause.Wait(ctx) == nil; {
		if len(missing) > 0 {
			m.config.Cluster.Rotate()
		}
		counts, err := m.countPartitions(ctx, topics)
		if err != nil && !wire.Retriable(err) {
			return err
		}
		for topic, count := range counts {
			if count > g.counts[topic] {
				notify(rebalance)
			}
		}
	}
	return ctx.Err()
}
