package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/history"
)

const surveyInterval = 300 * time.Millisecond

// surveyor records the groups' committed offsets whenever they change.
type surveyor struct {
	*rig
	groups []role
	newest int // the latest era seen
	last   map[role]offsets
}

func (r *rig) survey(ctx context.Context, groups []role) {
	s := surveyor{rig: r, groups: groups, last: map[role]offsets{}}
	for turn := 0; pause(ctx, surveyInterval); turn++ {
		brief, cancel := context.WithTimeout(ctx, requestTimeout)
		s.ask(brief, r.observer.SeedBrokers()[turn%nodes])
		cancel()
	}
}

// ask takes no notice of errors: nodes are down, and each group has one coordinator.
func (s *surveyor) ask(ctx context.Context, node *kgo.Broker) {
	before, err := era(ctx, node)
	if err != nil || before < s.newest {
		return
	}
	answers := map[role]offsets{}
	for _, group := range s.groups {
		if found, err := committed(ctx, node, group); err == nil {
			answers[group] = found
		}
	}
	if after, err := era(ctx, node); err != nil || after != before {
		return
	}
	s.newest = before
	for group, found := range answers {
		for p, offset := range found {
			if last, ok := s.last[group][p]; !ok || offset != last {
				s.record(history.Event{Kind: history.Position, Client: "observer", Group: string(group), Topic: p.topic, Partition: int(p.number), Offset: offset})
			}
		}
		s.last[group] = found
	}
}
