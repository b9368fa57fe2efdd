package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
)

func topicAlterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "alter NAME", Short: "Change a topic's settings, or add partitions", Args: needs("NAME"),
		Long: `Change a topic's settings, or add partitions.

With more partitions most keys belong to another one, so a key's new messages can be
handled before its old ones. A topic that holds messages therefore grows only with --yes.
It also needs that for a change of retention or cleanup.policy that may delete some.`,
		Example: "  onceward topic alter orders --set retention.ms=604800000 --unset segment.ms",
	}
	set := cmd.Flags().StringArray("set", nil, "a setting, as `NAME=VALUE`; may be repeated")
	unset := cmd.Flags().StringArray("unset", nil, "the `NAME` of a setting that is to have its default again; may be repeated")
	total := cmd.Flags().Int32("partitions", 0, "grow to this many `partitions`")
	yes := cmd.Flags().Bool("yes", false, "do it although that breaks the order of keys, or may delete messages")
	out, flags := addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeTopics(1)
	cmd.RunE = flags.withAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		settings, err := parseSettings(*set)
		if err != nil {
			return err
		}
		if len(settings)+len(*unset) == 0 && !cmd.Flags().Changed("partitions") {
			return errors.New("give --set, --unset or --partitions")
		}
		topic, err := client.Topic(ctx, args[0])
		if err != nil {
			return err
		}
		had := len(topic.Partitions)
		grow, configure := cmd.Flags().Changed("partitions") && int(*total) != had, len(settings)+len(*unset) > 0
		if grow {
			err = checkGrowth(ctx, client, topic, int(*total), *yes)
		}
		if configure && err == nil {
			err = checkSettings(ctx, client, topic.Name, settings, *unset, *yes)
		}
		if configure && err == nil {
			err = client.ChangeSettings(ctx, topic.Name, settings, *unset)
		}
		if grow && err == nil {
			if err = client.GrowTopic(ctx, topic.Name, *total); err != nil && configure {
				err = fmt.Errorf("the settings are changed, but: %w", err)
			}
		}
		if err != nil {
			return err
		}
		return show(out, topicChange{topic.Name, max(had, int(*total)), grow || configure}, func(p *page) {
			if configure {
				p.line(fmt.Sprintf("Changed the settings of topic %s.", topic.Name))
			}
			if grow {
				p.line(fmt.Sprintf("Grew topic %s from %d to %d partitions. Most keys now belong to another partition.", topic.Name, had, *total))
			} else if !configure {
				p.line(fmt.Sprintf("Topic %s has %s already.", topic.Name, counted(had, "partition")))
			}
		})
	})
	return cmd
}

func checkSettings(ctx context.Context, client *admin.Client, topic string, set map[string]string, unset []string, yes bool) error {
	now, err := client.TopicSettings(ctx, topic)
	if err != nil {
		return err
	}
	for _, name := range unset {
		if _, known := now[name]; !known { // a cluster would report success
			return fmt.Errorf("--unset: there is no setting %q; \"onceward topic describe %s --all-settings\" shows them", name, topic)
		}
	}
	for _, name := range []string{"cleanup.policy", "retention.bytes", "retention.ms"} {
		value, given := set[name]
		// A default cannot be seen while the topic has a value of its own.
		if !yes && (given && mayKeepLess(name, now[name].Value, value) || now[name].Own && slices.Contains(unset, name)) {
			return refuseUnlessEmpty(ctx, client, topic, fmt.Sprintf("changing %s from %q may delete some for good. To do so, repeat this with --yes", name, now[name].Value))
		}
	}
	return nil
}

// mayKeepLess leaves a limit that is no number for the cluster to refuse. A negative limit is none.
func mayKeepLess(name, from, to string) bool {
	if name == "cleanup.policy" {
		return from != to
	}
	before, _ := strconv.ParseInt(from, 10, 64)
	after, err := strconv.ParseInt(to, 10, 64)
	return err == nil && after >= 0 && (before < 0 || after < before)
}

func checkGrowth(ctx context.Context, client *admin.Client, topic admin.Topic, total int, yes bool) error {
	if total < len(topic.Partitions) {
		return fmt.Errorf("topic %q has %s and cannot shrink: copy it with \"onceward topic repartition\" or \"onceward topic coalesce\"",
			topic.Name, counted(len(topic.Partitions), "partition"))
	}
	if yes {
		return nil
	}
	return refuseUnlessEmpty(ctx, client, topic.Name, fmt.Sprintf(`with %d partitions most keys would belong to another one, so a key's new messages could be handled before its old ones.
Stop the producers, let every group catch up, and repeat this with --yes. Or keep the order by copying with "onceward topic repartition"`, total))
}

func refuseUnlessEmpty(ctx context.Context, client *admin.Client, name, harm string) error {
	topic, err := client.Readable(ctx, name)
	if err == nil && slices.ContainsFunc(topic.Partitions, func(p admin.Partition) bool { return p.HighWatermark > p.Start }) {
		return fmt.Errorf("nothing was changed: topic %q holds messages, and %s", name, harm)
	}
	return err
}
