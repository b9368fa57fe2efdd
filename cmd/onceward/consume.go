package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/cluster"
)

// outputBuffer is how much is written at a time, while more is at hand.
const outputBuffer = 64 << 10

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
	set.IntSliceVar(&r.partitions, "partition", nil, "read only the partitions with these `numbers`")
	set.BoolVarP(&r.follow, "follow", "f", false, "wait for more at the end, until Ctrl-C")
	set.Int64Var(&r.printer.limit, "limit", 0, "stop after this many `messages`")
	set.StringVar(&r.config.GroupID, "group", "", "read as a member of this `group`, and commit what is printed; implies --follow")
	set.BoolVar(&r.printer.json, "json", false, "print each message as a line of JSON")
	set.Var(&r.printer.separator, "key-separator", "print the key and this `text` before each value; \\t is a tab")
	flags := addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeTopics(1)
	completeFlag(cmd, "group", flags.completeGroups())
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if set.Changed("limit") && r.printer.limit < 1 {
			return fmt.Errorf("--limit is %d, and must be 1 or more", r.printer.limit)
		}
		if err := errors.Join(excludes(set, "json", "key-separator"), excludes(set, "group", "from", "partition")); err != nil {
			return err
		}
		if r.config.Brokers, r.config.Dialer, err = flags.resolve(); err != nil {
			return err
		}
		r.topic, r.config.Logger = args[0], warningsOf(cmd)
		r.printer.out, r.printer.terminal = bufio.NewWriterSize(cmd.OutOrStdout(), outputBuffer), isTerminal(cmd.OutOrStdout())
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
	signal.Ignore(syscall.SIGPIPE) // which would kill a member before it has committed and left its group
	err = r.read(ctx, client, flags.timeout)
	stopProgress()
	if errors.Is(err, errEnough) || endless && errors.Is(err, context.Canceled) {
		err = nil
	} else if errors.Is(err, context.Canceled) {
		err = errors.New("stopped by a signal before the topic's end")
	}
	if blurred := r.printer.blurred; blurred > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "onceward: lines cannot show a null, a line break or a key that holds the separator, as in %s here; --json can\n", counted(blurred, "message"))
	}
	if err = cmp.Or(err, r.printer.out.Flush()); errors.Is(err, syscall.EPIPE) { // the reader has had enough, as head(1) does
		return nil
	}
	return err
}

func (r *reading) read(ctx context.Context, client *admin.Client, patience time.Duration) error {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	topic, err := client.Readable(asking, r.topic, r.partitions...)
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
	starts, err := r.from.locate(asking, client, topic, chosen)
	if err != nil {
		return err
	}
	brokers, err := cluster.New(r.config.Brokers, r.config.Dialer)
	if err != nil {
		return err
	}
	defer brokers.Close()
	log := newLogReader(brokers, r.config.Logger, topic, &r.printer)
	var fetching sync.WaitGroup
	defer fetching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	fetching.Go(func() { log.fetcher.Run(ctx) })
	if r.follow {
		return log.follow(ctx, starts, len(r.partitions) == 0)
	}
	return log.toEnd(ctx, chosen, starts, patience)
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
