package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/admin"
)

const (
	// followEvery is how often --follow looks for new messages while there are none.
	followEvery = 200 * time.Millisecond
	// noGroup is for consumer.Scan, which needs a group's name, though it neither joins nor commits.
	noGroup = "onceward-consume"
)

// reading is what the flags of "consume" ask for.
type reading struct {
	topic      string
	from       *position
	partitions []int
	follow     bool
	config     consumer.Config
	printer    messagePrinter
}

func consumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "consume TOPIC", Short: "Print a topic's committed messages", Args: needs("TOPIC"),
		Long: `Print a topic's committed messages, one partition after another, and stop at its end.
It joins no group and commits nothing, unless it is given --group.

Each value is a line. --json also keeps keys, ids, headers, times, nulls and line breaks,
in the form that "produce --json" reads.`,
		Example: `  onceward consume orders --from 10m --json
  onceward consume orders --from latest --follow`,
	}
	r := &reading{from: addPositionFlag(cmd, "from", "earliest", "where to start")}
	set := cmd.Flags()
	set.IntSliceVar(&r.partitions, "partition", nil, "read only these `partitions`")
	set.BoolVarP(&r.follow, "follow", "f", false, "wait for more at the end, until Ctrl-C")
	set.Int64Var(&r.printer.limit, "limit", 0, "stop after this many `messages`")
	set.StringVar(&r.config.GroupID, "group", "", "read as a member of this `group`, and commit what is printed; implies --follow")
	set.BoolVar(&r.printer.json, "json", false, "print each message as a line of JSON")
	set.StringVar(&r.printer.separator, "key-separator", "", "print the key and this `text` before each value")
	cmd.MarkFlagsMutuallyExclusive("json", "key-separator")
	cmd.MarkFlagsMutuallyExclusive("group", "from")
	cmd.MarkFlagsMutuallyExclusive("group", "partition")
	flags := addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeTopics(1)
	completeFlag(cmd, "group", flags.completeGroups())
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if set.Changed("limit") && r.printer.limit < 1 {
			return fmt.Errorf("--limit is %d, and must be 1 or more", r.printer.limit)
		}
		if err := refuseEmpty(set); err != nil {
			return err
		}
		if r.config.Brokers, r.config.Dialer, err = flags.resolve(); err != nil {
			return err
		}
		r.topic, r.config.Logger = args[0], warningsOf(cmd)
		r.printer.out, r.printer.terminal = bufio.NewWriter(cmd.OutOrStdout()), isTerminal(cmd.OutOrStdout())
		return r.run(cmd, flags)
	}
	return cmd
}

func (r *reading) run(cmd *cobra.Command, flags *clientFlags) error {
	client, err := admin.New(r.config.Brokers, r.config.Dialer)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, endless, stopProgress := cmd.Context(), r.follow || r.config.GroupID != "", func() {}
	if !endless && !r.printer.terminal {
		stopProgress = startProgress(cmd.ErrOrStderr(), r.printer.status)
	}
	err = r.read(ctx, client, flags.timeout)
	stopProgress()
	if errors.Is(err, errEnough) || endless && errors.Is(err, context.Canceled) {
		err = nil
	} else if errors.Is(err, context.Canceled) {
		err = errors.New("stopped by a signal before the topic's end")
	}
	if blurred := r.printer.blurred; blurred > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "onceward: lines cannot show a null or a line break, as in %s here; --json can\n", counted(blurred, "message"))
	}
	return cmp.Or(err, r.printer.out.Flush())
}

func (r *reading) read(ctx context.Context, client *admin.Client, patience time.Duration) error {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	topic, err := client.Readable(asking, r.topic)
	if err != nil {
		return err
	}
	if r.config.GroupID != "" {
		return r.asMember(ctx)
	}
	chosen, err := choosePartitions(topic, r.partitions)
	if err != nil {
		return err
	}
	next, err := r.from.locate(asking, client, topic, chosen)
	for first := topic.ID; err == nil; {
		var idle bool
		if idle, err = r.catchUp(ctx, topic, next, patience); err != nil || !r.follow {
			return err
		}
		if idle {
			select {
			case <-ctx.Done():
			case <-time.After(followEvery):
			}
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		topic, err = client.Readable(asking, r.topic)
		cancel()
		if err == nil && topic.ID != first {
			err = fmt.Errorf("topic %q: %w; start again to read the new one", r.topic, consumer.ErrRecreated)
		}
		err = cmp.Or(ctx.Err(), err)
	}
	return err
}

// catchUp prints the chosen partitions from next up to where topic has their ends, and moves next there.
func (r *reading) catchUp(ctx context.Context, topic admin.Topic, next map[int]int64, patience time.Duration) (idle bool, err error) {
	starts, behind := map[int]int64{}, false
	for id, p := range topic.Partitions {
		if starts[id] = p.LastStable; len(r.partitions) == 0 || slices.Contains(r.partitions, id) {
			starts[id] = next[id] // which is 0 in a partition that was added since
			behind, next[id] = behind || starts[id] < p.LastStable, max(starts[id], p.LastStable)
		}
	}
	if !behind {
		return true, nil
	}
	// Scan would wait out an outage for ever.
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	watchdog := time.AfterFunc(patience, func() { giveUp(fmt.Errorf("no message has come for %v: %w", patience, context.DeadlineExceeded)) })
	defer watchdog.Stop()
	config := r.config
	config.GroupID = noGroup
	for m, err := range consumer.Scan(ctx, config, consumer.Range{Topic: r.topic, Offsets: starts}) {
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return false, err
		}
		watchdog.Stop() // a slow reader of the output is no outage
		if m.Offset < next[m.Partition] {
			if err := r.printer.print(m.Message.Message); err != nil {
				return false, err
			}
		}
		watchdog.Reset(patience)
	}
	return false, r.printer.out.Flush()
}

// asMember commits a message only once it has been written out.
func (r *reading) asMember(ctx context.Context) error {
	r.config.Topics, r.config.Ordering, r.config.Workers = []string{r.topic}, consumer.OrderByPartition, 1
	c, err := consumer.New(r.config)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var ended error
	err = c.Run(ctx, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		if ended != nil {
			return consumer.ErrNotReached
		}
		ended = r.printer.print(m.Message)
		if ended = cmp.Or(r.printer.out.Flush(), ended); ended != nil {
			if stop(); !errors.Is(ended, errEnough) {
				return consumer.ErrNotReached
			}
		}
		return nil
	}))
	return cmp.Or(errors.Join(err, c.Close()), ended)
}
