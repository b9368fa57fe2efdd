package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
)

// topicSummary is a topic in one row.
type topicSummary struct {
	Name            string `json:"name"`
	Partitions      int    `json:"partitions"`
	Replicas        int    `json:"replicas"` // of the partition that has fewest
	UnderReplicated int    `json:"under_replicated"`
	Leaderless      int    `json:"leaderless"`
}

func summarizeTopic(t admin.Topic) topicSummary {
	s := topicSummary{Name: t.Name, Partitions: len(t.Partitions)}
	for i, p := range t.Partitions {
		if i == 0 || len(p.Replicas) < s.Replicas {
			s.Replicas = len(p.Replicas)
		}
		if len(p.ISR) < len(p.Replicas) {
			s.UnderReplicated++
		}
		if p.Leader == admin.Unknown {
			s.Leaderless++
		}
	}
	return s
}

func (s topicSummary) shape() string {
	return counted(s.Partitions, "partition") + " of " + counted(s.Replicas, "replica")
}

func topicListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the topics", Args: needs(), ValidArgsFunction: cobra.NoFileCompletions}
	internal := cmd.Flags().Bool("internal", false, "also list the cluster's own topics")
	out := addOutputFlag(cmd)
	cmd.RunE = addClientFlags(cmd).withAdmin(func(ctx context.Context, client *admin.Client, _ []string) error {
		topics, err := client.Topics(ctx)
		if err != nil {
			return err
		}
		summaries := []topicSummary{}
		for _, t := range topics {
			if *internal || !t.Internal {
				summaries = append(summaries, summarizeTopic(t))
			}
		}
		return show(out, summaries, func(p *page) {
			p.row("TOPIC", "PARTITIONS", "REPLICAS", "UNDER-REPLICATED", "LEADERLESS")
			for _, s := range summaries {
				p.row(s.Name, number(s.Partitions), number(s.Replicas), number(s.UnderReplicated), number(s.Leaderless))
			}
		})
	})
	return cmd
}

// topicDescription is all that is known of a topic.
type topicDescription struct {
	admin.Topic
	Settings map[string]admin.Setting `json:"settings"`
}

func topicDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "describe NAME", Short: "Show a topic's leaders, replicas, offsets and settings", Args: needs("NAME")}
	all := cmd.Flags().Bool("all-settings", false, "also show the settings that have their default, as --json always does")
	out, flags := addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeTopics(1)
	cmd.RunE = flags.withAdmin(func(ctx context.Context, client *admin.Client, args []string) (err error) {
		var d topicDescription
		if d.Topic, err = client.Topic(ctx, args[0]); err != nil {
			return err
		}
		if d.Settings, err = client.TopicSettings(ctx, d.Name); err != nil {
			return err
		}
		client.ReadOffsets(ctx, []admin.Topic{d.Topic})
		return show(out, d, func(p *page) {
			p.line(fmt.Sprintf("Topic %s has %s.", d.Name, summarizeTopic(d.Topic).shape()))
			p.line("")
			drawPartitions(p, d.Partitions)
			p.line("")
			p.row("SETTING", "VALUE", "FROM")
			for _, name := range slices.Sorted(maps.Keys(d.Settings)) {
				if s := d.Settings[name]; s.Own {
					p.row(name, s.Value, "topic")
				} else if *all || slices.Contains([]string{"cleanup.policy", "min.insync.replicas", "retention.ms"}, name) {
					p.row(name, s.Value, "default")
				}
			}
		})
	})
	return cmd
}

func drawPartitions(p *page, partitions []admin.Partition) {
	p.row("PARTITION", "LEADER", "ISR", "START", "LAST STABLE", "HIGH WATERMARK", "LOG ENDS (NODE:OFFSET)")
	for _, part := range partitions {
		var ends []string
		for _, r := range part.Replicas {
			ends = append(ends, number(r.Node)+":"+cmp.Or(number(r.LogEnd), "?"))
		}
		p.row(number(part.ID), number(part.Leader), numbers(part.ISR),
			number(part.Start), number(part.LastStable), number(part.HighWatermark), strings.Join(ends, " "))
	}
}
