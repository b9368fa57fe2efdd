package main

import (
	"context"
	"errors"
	"fmt"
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
	cmd.Flags().Int32Var(&wanted.Partitions, "partitions", 0, "how many `partitions`, and so how many members of a group can share the work (required)")
	cmd.Flags().Int16Var(&wanted.Replicas, "replicas", 0, "how many `nodes` keep each partition (default the cluster's choice)")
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
