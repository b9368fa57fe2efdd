package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
)

// topicChange is what create, alter and delete print.
type topicChange struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	Changed    bool   `json:"changed"`
}

func topicCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME --partitions N", Short: "Create a topic", Args: needs("NAME"), ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  onceward topic create orders --partitions 8 --set retention.ms=604800000",
	}
	var wanted admin.NewTopic
	cmd.Flags().Int32Var(&wanted.Partitions, "partitions", 0, "how many partitions, and so how many members of a group can share the work (required)")
	cmd.Flags().Int16Var(&wanted.Replicas, "replicas", 0, "how many nodes keep each partition (default the cluster's choice)")
	set := cmd.Flags().StringArray("set", nil, "a setting, as `NAME=VALUE`; may be repeated")
	ifMissing := cmd.Flags().Bool("if-not-exists", false, "succeed if the topic exists with that many partitions")
	out := addOutputFlag(cmd)
	cmd.RunE = addClientFlags(cmd).withAdmin(func(ctx context.Context, client *admin.Client, args []string) (err error) {
		if wanted.Name = args[0]; wanted.Partitions < 1 {
			return errors.New("give --partitions, 1 or more: a topic cannot shrink, and growing it breaks the order of keys")
		}
		if cmd.Flags().Changed("replicas") && wanted.Replicas < 1 {
			return fmt.Errorf("--replicas is %d, and must be from 1 to the number of nodes", wanted.Replicas)
		}
		if wanted.Settings, err = parseSettings(*set); err != nil {
			return err
		}
		err = client.CreateTopic(ctx, wanted)
		existed := errors.Is(err, kafka.TopicAlreadyExists)
		if existed && !*ifMissing {
			return fmt.Errorf("topic %q exists already: change it with \"onceward topic alter\", or accept it with --if-not-exists", wanted.Name)
		} else if err != nil && !existed {
			return err
		}
		topic, err := client.Topic(ctx, wanted.Name)
		if err != nil {
			return err
		}
		if len(topic.Partitions) != int(wanted.Partitions) {
			return fmt.Errorf("topic %q exists with %s, not %d", topic.Name, counted(len(topic.Partitions), "partition"), wanted.Partitions)
		}
		return show(out, topicChange{topic.Name, len(topic.Partitions), !existed}, func(p *page) {
			if shape := summarizeTopic(topic).shape(); existed {
				p.line(fmt.Sprintf("Topic %s exists with %s, and is left as it is.", topic.Name, shape))
			} else {
				p.line(fmt.Sprintf("Created topic %s with %s.", topic.Name, shape))
			}
		})
	})
	return cmd
}

func parseSettings(pairs []string) (map[string]string, error) {
	settings := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, fmt.Errorf("--set has %q, and takes NAME=VALUE, such as retention.ms=604800000", pair)
		}
		if _, twice := settings[name]; twice {
			return nil, fmt.Errorf("--set has %s twice", name)
		}
		settings[name] = strings.TrimSpace(value)
	}
	return settings, nil
}

func topicAlterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "alter NAME", Short: "Change a topic's settings, or add partitions", Args: needs("NAME"),
		Long: `Change a topic's settings, or add partitions.

With more partitions most keys belong to another one, so a key's new messages can be
handled before its old ones. A topic that holds messages therefore grows only with --yes.`,
		Example: "  onceward topic alter orders --set retention.ms=604800000 --unset segment.ms",
	}
	set := cmd.Flags().StringArray("set", nil, "a setting, as `NAME=VALUE`; may be repeated")
	unset := cmd.Flags().StringArray("unset", nil, "the `NAME` of a setting that is to have its default again; may be repeated")
	total := cmd.Flags().Int32("partitions", 0, "grow to this many partitions")
	yes := cmd.Flags().Bool("yes", false, "grow although that breaks the order of keys")
	cmd.MarkFlagsOneRequired("set", "unset", "partitions")
	out, flags := addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeTopics(1)
	cmd.RunE = flags.withAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		settings, err := parseSettings(*set)
		if err != nil {
			return err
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
			err = checkUnset(ctx, client, topic.Name, *unset)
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

// checkUnset catches a misspelt name, for which a cluster would report success.
func checkUnset(ctx context.Context, client *admin.Client, topic string, names []string) error {
	known, err := client.TopicSettings(ctx, topic)
	for _, name := range names {
		if _, ok := known[name]; err == nil && !ok {
			return fmt.Errorf("--unset: there is no setting %q; \"onceward topic describe %s --all-settings\" shows them", name, topic)
		}
	}
	return err
}

func checkGrowth(ctx context.Context, client *admin.Client, topic admin.Topic, total int, yes bool) error {
	if total < len(topic.Partitions) {
		return fmt.Errorf("topic %q has %s and cannot shrink: copy it with \"onceward topic repartition\" or \"onceward topic coalesce\"",
			topic.Name, counted(len(topic.Partitions), "partition"))
	}
	if yes {
		return nil
	}
	topic, err := client.Readable(ctx, topic.Name)
	if err == nil && slices.ContainsFunc(topic.Partitions, func(p admin.Partition) bool { return p.HighWatermark > p.Start }) {
		return fmt.Errorf(`nothing was changed: topic %q holds messages, and with %d partitions most keys would belong to another one, so a key's new messages could be handled before its old ones.
Stop the producers, let every group catch up, and repeat this with --yes. Or keep the order by copying with "onceward topic repartition"`, topic.Name, total)
	}
	return err
}

func topicDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME --yes", Short: "Delete a topic with its messages and the groups' offsets in it", Args: needs("NAME")}
	yes := cmd.Flags().Bool("yes", false, "do it; this cannot be undone")
	out, flags := addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeTopics(1)
	cmd.RunE = flags.withAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		topic, err := client.Topic(ctx, args[0])
		switch {
		case err != nil:
			return err
		case topic.Internal:
			return fmt.Errorf("topic %q is the cluster's own, which cannot do without it", topic.Name)
		case !*yes:
			return fmt.Errorf("nothing was changed: to delete topic %q with all its messages and the groups' offsets in it, repeat this with --yes", topic.Name)
		}
		if err := client.DeleteTopic(ctx, topic.Name); err != nil {
			return err
		}
		return show(out, topicChange{Topic: topic.Name, Changed: true}, func(p *page) { p.line("Deleted topic " + topic.Name + ".") })
	})
	return cmd
}
