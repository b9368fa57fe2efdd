package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/deadletter"
	"github.com/onceward/onceward/internal/stores"
)

type auditFlags struct {
	cmd    *cobra.Command
	store  *storeFlags
	client *clientFlags
	out    *output

	group, since, idFrom, deadLetters string
	all, ignoreContent                bool
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit TOPIC --group GROUP", Short: "Find out what became of each message of a topic", Args: needs("TOPIC"),
		Long: `Read a topic, and ask the store what became of each message. It changes nothing, can run beside
the consumers, and exits with 1 if the group has committed a message that the store never saw,
or the topic has deleted one before the group committed it.`,
		Example: "  onceward audit orders --group billing --sqlite orders.db --store billing --since 24h",
	}
	f, set := &auditFlags{cmd: cmd}, cmd.Flags()
	set.StringVar(&f.group, "group", "", "the consumer `group` that feeds the store (required)")
	f.store = addStoreFlags(cmd)
	set.StringVar(&f.since, "since", "", "start at a `time` such as 2026-03-01T12:00:00Z, or an age such as 90m or 7d")
	set.StringVar(&f.idFrom, "id-from", "", "the `source` of ids, if the consumers have a Config.MessageID: header:NAME, json:FIELD or position")
	set.BoolVar(&f.ignoreContent, "ignore-content", false, "find no conflicts; give it if the store has its own Config.Fingerprint")
	set.StringVar(&f.deadLetters, "dead-letters", "", "the group's dead-letter `topic`, so that its messages do not count as missing")
	set.BoolVar(&f.all, "all", false, "list every message, not only those that need a look")
	f.out, f.client = addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = f.client.completeTopics(1)
	completeFlag(cmd, "dead-letters", cmd.ValidArgsFunction)
	completeFlag(cmd, "group", f.client.completeGroups())
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), args[0]) }
	return cmd
}

func (f *auditFlags) run(ctx context.Context, topic string) error {
	if f.group == "" {
		return errors.New("--group is missing: give the consumers' GroupID, whose offsets tell a lost message from one that is yet to come")
	}
	config, stretch := consumer.Config{GroupID: f.group, Logger: slog.New(slog.DiscardHandler)}, consumer.Range{Topic: topic}
	var badID, badSince, badClient error
	config.MessageID, badID = idSource(f.idFrom)
	stretch.Since, badSince = parseSince(f.since)
	config.Brokers, config.Dialer, badClient = f.client.resolve()
	if err := errors.Join(badID, badSince, badClient); err != nil {
		return err
	}
	store, err := f.store.open(ctx, stores.Options{})
	if err != nil {
		return err
	}
	defer store.Close()
	deleted, err := f.checkGroup(ctx, topic)
	if err != nil {
		return err
	}
	var ledger dedup.Ledger = store
	if f.ignoreContent {
		ledger = contentBlind{ledger}
	}
	letters, err := f.letterOutcomes(ctx)
	if err != nil {
		return err
	}
	err = f.report(dedup.Audit(ctx, ledger, config, stretch), letters)
	if deleted > 0 {
		err = errors.Join(err, fmt.Errorf("the topic has deleted up to %s that the group had not committed, and that no audit can see: "+
			"have their senders send them again", counted(deleted, "message")))
	}
	return err
}

// checkGroup keeps a mistyped group from making every lost message look pending.
// It returns how many offsets the topic has deleted ahead of the group.
func (f *auditFlags) checkGroup(ctx context.Context, name string) (deleted int64, err error) {
	client, err := f.client.admin()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, f.client.timeout)
	defer cancel()
	topic, err := client.Topic(ctx, name)
	if err != nil {
		return 0, err
	}
	// The starts come first, so that a group which keeps ahead of them is never found behind.
	client.ReadOffsets(ctx, []admin.Topic{topic})
	group, err := client.Group(ctx, f.group)
	if err != nil {
		return 0, err
	}
	offsets := slices.DeleteFunc(group.Offsets, func(o admin.GroupOffset) bool { return o.Topic != name })
	if len(offsets) == 0 {
		return 0, fmt.Errorf("group %q has no offsets in topic %q, and is not reading it: see onceward group list", f.group, name)
	}
	for _, o := range offsets {
		if o.Committed != admin.Unknown && int(o.Partition) < len(topic.Partitions) {
			deleted += max(0, topic.Partitions[o.Partition].Start-o.Committed)
		}
	}
	return deleted, nil
}

func (f *auditFlags) letterOutcomes(ctx context.Context) (map[deadletter.Source]deadletter.Outcome, error) {
	if f.deadLetters == "" {
		return nil, nil
	}
	letters, err := openLetterParking(f.cmd, f.client, f.deadLetters)
	if err != nil {
		return nil, err
	}
	defer letters.close()
	return letters.topic.Outcomes(ctx)
}

// contentBlind is a store whose fingerprints we cannot compute.
type contentBlind struct{ dedup.Ledger }

func (c contentBlind) Lookup(ctx context.Context, messages []*consumer.Message) ([]dedup.Claim, error) {
	claims, err := c.Ledger.Lookup(ctx, messages)
	for i := range claims {
		claims[i].Conflicting = false
	}
	return claims, err
}
