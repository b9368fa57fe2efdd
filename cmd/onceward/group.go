package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/printable"
)

func groupCommand() *cobra.Command {
	return parentCommand("group", "Inspect consumer groups, and move their offsets",
		groupListCommand(), groupDescribeCommand(), groupResetCommand(), groupDeleteCommand())
}

func groupListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the groups with their lag", Args: needs(), ValidArgsFunction: cobra.NoFileCompletions}
	out := addOutputFlag(cmd)
	cmd.RunE = addClientFlags(cmd).withAdmin(func(ctx context.Context, client *admin.Client, _ []string) error {
		groups, err := client.Groups(ctx)
		if err != nil && len(groups) == 0 {
			return err
		}
		return errors.Join(err, show(out, groups, func(p *page) {
			p.row("GROUP", "STATE", "MEMBERS", "LAG", "TOPICS")
			for _, g := range groups {
				p.row(g.Name, g.State, number(len(g.Members)), number(g.Lag), strings.Join(topicsOf(g), ","))
			}
		}))
	})
	return cmd
}

func topicsOf(g admin.Group) (topics []string) {
	for _, o := range g.Offsets {
		topics = append(topics, o.Topic)
	}
	return slices.Compact(topics)
}

func groupDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "describe GROUP", Short: "Show a group's members, offsets and lag", Args: needs("GROUP")}
	out, flags := addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeGroups()
	cmd.RunE = flags.withAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		g, err := client.Group(ctx, args[0])
		if err != nil {
			return err
		}
		return show(out, g, func(p *page) { drawGroup(p, g) })
	})
	return cmd
}

func drawGroup(p *page, g admin.Group) {
	p.row("GROUP", "STATE", "ASSIGNOR", "COORDINATOR", "LAG")
	p.row(g.Name, g.State, g.Assignor, number(g.Coordinator), number(g.Lag))
	p.line("")
	p.row("TOPIC", "PARTITION", "COMMITTED", "HIGH WATERMARK", "LAG", "MEMBER")
	for _, o := range g.Offsets {
		p.row(o.Topic, number(o.Partition), number(o.Committed), number(o.HighWatermark), number(o.Lag), o.Member)
	}
	if len(g.Members) == 0 {
		return
	}
	p.line("")
	p.row("MEMBER", "CLIENT", "INSTANCE", "HOST", "ASSIGNED")
	for _, m := range g.Members {
		var assigned []string
		for _, topic := range slices.Sorted(maps.Keys(m.Assigned)) {
			assigned = append(assigned, topic+":"+numbers(m.Assigned[topic]))
		}
		p.row(m.ID, m.ClientID, m.InstanceID, m.Host, strings.Join(assigned, " "))
	}
}

// refuseActive spares planning what the coordinator would refuse.
func refuseActive(g admin.Group) error {
	if len(g.Members) == 0 {
		return nil
	}
	return fmt.Errorf("nothing was changed: group %q has %s, such as %q on %s: %w",
		g.Name, counted(len(g.Members), "member"), g.Members[0].ClientID, printable.Text(g.Members[0].Host), kafka.NonEmptyGroup)
}

// groupChange is what reset and delete print.
type groupChange struct {
	Group   string       `json:"group"`
	Moves   []admin.Move `json:"moves,omitempty"`
	Changed bool         `json:"changed"`
}

func groupDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete GROUP --yes", Short: "Delete the offsets of a group that has no members", Args: needs("GROUP")}
	yes := cmd.Flags().Bool("yes", false, "do it; a consumer that joins later starts anew")
	out, flags := addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeGroups()
	cmd.RunE = flags.withAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		g, err := client.Group(ctx, args[0])
		if err = errors.Join(err, refuseActive(g)); err != nil {
			return err
		}
		if !*yes {
			return fmt.Errorf("nothing was changed: to make group %q forget its place in %s, repeat this with --yes", g.Name, counted(len(g.Offsets), "partition"))
		}
		if err := client.DeleteGroup(ctx, g.Name); err != nil {
			return err
		}
		return show(out, groupChange{Group: g.Name, Changed: true}, func(p *page) { p.line("Deleted group " + g.Name + ".") })
	})
	return cmd
}
