package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
)

// groupReset is what the flags of "group reset" ask for.
type groupReset struct {
	to         *position
	by         int32
	topics     []string
	partitions []int
}

func groupResetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reset GROUP --to POSITION", Short: "Move the offsets of a group that has no members", Args: needs("GROUP"),
		Long: `Move the offsets of a group that has no members. Without --yes it only shows what it would do.

Moving back delivers messages again, and a dedup store stops those that it has applied.
Moving on skips messages for good.`,
		Example: `  onceward group reset billing --to 2h
  onceward group reset billing --topic orders --partition 3 --by 1 --yes`,
	}
	r := groupReset{to: addPositionFlag(cmd, "to", "", "where the group is to go on")}
	cmd.Flags().Int32Var(&r.by, "by", 0, "move on by this many `offsets`, or back if negative, as far as the log reaches")
	cmd.Flags().StringSliceVar(&r.topics, "topic", nil, "move only in these `topics` (default all in which the group has offsets)")
	cmd.Flags().IntSliceVar(&r.partitions, "partition", nil, "move only in the partitions with these `numbers`")
	yes := cmd.Flags().Bool("yes", false, "do it, and not only show it")
	out, flags := addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeGroups()
	completeFlag(cmd, "topic", flags.completeTopics(1))
	cmd.RunE = flags.withAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		if cmd.Flags().Changed("to") == cmd.Flags().Changed("by") {
			return errors.New("give either --to POSITION or --by OFFSETS")
		}
		g, err := client.Group(ctx, args[0])
		isNew := errors.Is(err, kafka.GroupIdNotFound) && len(r.topics) > 0
		if isNew {
			g, err = admin.Group{Name: args[0]}, nil
		}
		if err = errors.Join(err, refuseActive(g)); err != nil {
			return err
		}
		moves, effects, err := r.plan(ctx, client, g)
		if err == nil && *yes {
			err = client.MoveGroup(ctx, g.Name, moves)
		}
		if errors.Is(err, admin.ErrUnconfirmed) && cmd.Flags().Changed("by") {
			return fmt.Errorf("%w\nRepeating --by may move the group twice. In partition %d of topic %q it was to go to offset %d", err, moves[0].Partition, moves[0].Topic, moves[0].To)
		} else if err != nil {
			return err
		}
		err = show(out, groupChange{g.Name, moves, *yes}, func(p *page) {
			p.row("TOPIC", "PARTITION", "FROM", "TO", "EFFECT")
			for i, m := range moves {
				p.row(m.Topic, number(m.Partition), number(m.From), number(m.To), effects[i])
			}
			if isNew {
				p.line("There was no group " + g.Name + ", so this makes one.")
			}
			if *yes {
				p.line("Moved group " + g.Name + ".")
			}
		})
		if err == nil && !*yes {
			return errors.New("nothing was changed: to move the group as shown, repeat this with --yes")
		}
		return err
	})
	return cmd
}

// plan returns the moves, and in words the effect of each.
func (r *groupReset) plan(ctx context.Context, client *admin.Client, g admin.Group) (moves []admin.Move, effects []string, err error) {
	names := slices.Compact(slices.Sorted(slices.Values(r.topics)))
	if len(names) == 0 {
		if names = topicsOf(g); len(names) == 0 {
			return nil, nil, fmt.Errorf("group %q has no offsets: name the topics with --topic", g.Name)
		}
	}
	if len(names) > 1 && (len(r.partitions) > 0 || r.to.offset >= 0) {
		return nil, nil, fmt.Errorf("a partition or an offset belongs to one topic: choose one of %q with --topic", names)
	}
	committed := map[admin.Move]int64{}
	for _, o := range g.Offsets {
		committed[admin.Move{Topic: o.Topic, Partition: o.Partition}] = o.Committed
	}
	for _, name := range names {
		topic, err := client.Readable(ctx, name, r.partitions...)
		if err != nil {
			return nil, nil, err
		}
		chosen, err := choosePartitions(topic, r.partitions)
		var targets map[int]int64
		if err == nil && r.to.text != "" {
			targets, err = r.to.locate(ctx, client, topic, chosen)
		}
		if err != nil {
			return nil, nil, err
		}
		for _, p := range chosen {
			m := admin.Move{Topic: name, Partition: p.ID}
			from, has := committed[m]
			if m.From, m.To = from, targets[int(p.ID)]; !has {
				m.From = admin.Unknown
			}
			next := max(m.From, p.Start)
			if targets == nil {
				// A consumer of uncommitted messages may be past the last stable offset, and must not be pulled back by a step forward.
				m.To = max(p.Start, min(next+int64(r.by), max(p.LastStable, min(next, p.HighWatermark))))
			}
			moves, effects = append(moves, m), append(effects, effectOfMove(m.To-next))
		}
	}
	return moves, effects, nil
}

func effectOfMove(distance int64) string {
	switch {
	case distance < 0:
		return "repeats " + counted(-distance, "offset")
	case distance > 0:
		return "skips " + counted(distance, "offset")
	}
	return "none"
}
