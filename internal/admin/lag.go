package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// GroupOffset is a group's place in a partition.
type GroupOffset struct {
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	Committed     int64  `json:"committed"` // the next offset to handle, or Unknown before the first commit
	HighWatermark int64  `json:"high_watermark"`
	// Lag counts the offsets from Committed, or from the log's start if that is later, to the
	// high watermark. Transaction markers and aborted messages have offsets too.
	Lag    int64  `json:"lag"`
	Member string `json:"member,omitempty"` // the id of the one that it is assigned to
}

func noOffset(topic string, partition int32) GroupOffset {
	return GroupOffset{Topic: topic, Partition: partition, Committed: Unknown, HighWatermark: Unknown, Lag: Unknown}
}

func fetchOffsets(ctx context.Context, coordinator node, g Group) ([]GroupOffset, error) {
	resp, err := (&kmsg.OffsetFetchRequest{Group: g.Name}).RequestWith(ctx, coordinator) // without topics, it asks for all
	if err != nil {
		return nil, err
	}
	offsets := map[place]GroupOffset{}
	entry := func(topic string, partition int32) GroupOffset {
		return cmp.Or(offsets[place{topic, partition}], noOffset(topic, partition))
	}
	err = wire.Error(resp.ErrorCode)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			o := entry(t.Topic, p.Partition)
			o.Committed, err = p.Offset, cmp.Or(err, wire.Error(p.ErrorCode))
			offsets[place{t.Topic, p.Partition}] = o
		}
	}
	for _, m := range g.Members {
		for topic, partitions := range m.Assigned {
			for _, p := range partitions {
				o := entry(topic, p)
				o.Member = m.ID
				offsets[place{topic, p}] = o
			}
		}
	}
	return slices.AppendSeq([]GroupOffset{}, maps.Values(offsets)), err
}

// measureLag reads the logs' ends after the groups' offsets were read, so that no group seems ahead of its log.
func (c *Client) measureLag(ctx context.Context, groups []Group) error {
	if len(groups) == 0 {
		return nil
	}
	read := map[string]bool{}
	for _, g := range groups {
		for _, o := range g.Offsets {
			read[o.Topic] = true
		}
	}
	topics, err := c.Topics(ctx) // all, since one that a group names may be gone
	if err != nil {
		return err
	}
	topics = slices.DeleteFunc(topics, func(t Topic) bool { return !read[t.Name] })
	logs := map[place]*Partition{}
	for _, t := range topics {
		for i := range t.Partitions {
			logs[place{t.Name, t.Partitions[i].ID}] = &t.Partitions[i]
		}
	}
	c.readEnds(ctx, topics)
	for i := range groups {
		groups[i].measure(logs)
	}
	return nil
}

func (g *Group) measure(logs map[place]*Partition) {
	listed, read := map[place]bool{}, map[string]bool{}
	for _, o := range g.Offsets {
		listed[place{o.Topic, o.Partition}], read[o.Topic] = true, true
	}
	for topic := range read { // a partition that the group has not begun is part of its lag
		for where := (place{topic, 0}); logs[where] != nil; where.partition++ {
			if !listed[where] {
				g.Offsets = append(g.Offsets, noOffset(topic, where.partition))
			}
		}
	}
	slices.SortFunc(g.Offsets, func(a, b GroupOffset) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	g.Lag = 0
	for i := range g.Offsets {
		o := &g.Offsets[i]
		if p := logs[place{o.Topic, o.Partition}]; p != nil && p.HighWatermark != Unknown && p.Start != Unknown {
			o.HighWatermark, o.Lag = p.HighWatermark, max(0, p.HighWatermark-max(o.Committed, p.Start))
		}
		if o.Lag == Unknown || g.Lag == Unknown {
			g.Lag = Unknown
		} else {
			g.Lag += o.Lag
		}
	}
}
