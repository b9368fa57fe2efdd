package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/repartition"
)

const copyHelp = `

DST is created with the settings of SRC, unless it exists and is unused. Keys, values, headers, times and dedup
identity are kept. The copy runs in transactions: after a stop or a crash the same command goes on where it was,
and readers of committed messages find each message once. It ends where SRC ended when it was started.`

func repartitionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "repartition SRC DST --partitions N",
		Short:   "Copy a topic into any number of partitions, placing each key anew",
		Long:    "Copy SRC into DST. Messages with a key go by its hash, in order; those without go round the partitions." + copyHelp,
		Example: "  onceward topic repartition orders orders-16 --partitions 16",
	}
	hashes := map[string]kafka.Balancer{"murmur2": kafka.Murmur2Balancer{}, "fnv1a": &kafka.Hash{}, "crc32": kafka.CRC32Balancer{Consistent: true}}
	hash := cmd.Flags().String("hash", "murmur2", "the `function` by which DST's producers place keys: murmur2 (Onceward, Java), fnv1a (kafka.Hash, Sarama) or crc32 (librdkafka)")
	job := newCopyJob(cmd)
	completeFlag(cmd, "hash", cobra.FixedCompletions(slices.Sorted(maps.Keys(hashes)), cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if job.config.Balancer = hashes[*hash]; job.config.Balancer == nil {
			return fmt.Errorf("--hash is %q: give murmur2, fnv1a or crc32", *hash)
		}
		return job.run(cmd, args, repartition.Shuffle, func(int) (bool, string) {
			return true, fmt.Sprintf("Producers that hash keys with %s will put each key where its copies are.", *hash)
		})
	}
	return cmd
}

func coalesceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "coalesce SRC DST --partitions N",
		Short: "Copy a topic into fewer partitions by merging whole ones",
		Long: "Copy each partition p of SRC, whole and in order, into partition p mod N of DST. Unless N divides the number\n" +
			"that SRC has, producers will put most keys in another partition than their copies are in." + copyHelp,
		Example: "  onceward topic coalesce orders orders-4 --partitions 4",
	}
	job := newCopyJob(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return job.run(cmd, args, repartition.Coalesce, func(from int) (bool, string) { return coalescedKeys(from, job.config.Partitions) })
	}
	return cmd
}

func coalescedKeys(from, to int) (stay bool, words string) {
	if from%to == 0 {
		return true, fmt.Sprintf("%d divides %d, so producers that go on hashing keys as before will put each key where its copies are.", to, from)
	}
	return false, fmt.Sprintf("%d does not divide %d, so producers will put most keys in another partition than their copies are in: "+
		"a new message may be read before older ones of its key, and will not compact them away. To avoid that, use topic repartition.", to, from)
}

// copyJob is what the two commands share.
type copyJob struct {
	client      *clientFlags
	out         *output
	config      repartition.Config
	compression string
}

type copyResult struct {
	Source           string `json:"source"`
	Destination      string `json:"destination"`
	SourcePartitions int    `json:"source_partitions"`
	Partitions       int    `json:"partitions"`
	Messages         int64  `json:"messages"`
	Earlier          int64  `json:"earlier_messages"`
	OffsetsLeft      int64  `json:"offsets_left"`
	KeysStay         bool   `json:"keys_stay"` // later writes of a key go where its copies are
}

func newCopyJob(cmd *cobra.Command) *copyJob {
	job, flags := &copyJob{}, cmd.Flags()
	cmd.Args = needs("SRC", "DST")
	flags.IntVar(&job.config.Partitions, "partitions", 0, "how many `partitions` DST has (required)")
	flags.BoolVarP(&job.config.Follow, "follow", "f", false, "go on copying what arrives, until Ctrl-C")
	flags.StringVar(&job.compression, "compression", "none", "the `codec` for the copies: none, gzip, snappy, lz4 or zstd")
	flags.BoolVar(&job.config.SkipDeleted, "skip-deleted", false, "go on where retention has removed messages before they were copied")
	flags.BoolVar(&job.config.AllowForeign, "allow-foreign", false, "resume although others have written to DST since the last run")
	job.out, job.client = addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = job.client.completeTopics(2)
	completeFlag(cmd, "compression", cobra.FixedCompletions([]string{"none", "gzip", "snappy", "lz4", "zstd"}, cobra.ShellCompDirectiveNoFileComp))
	return job
}

// run copies. keys says, given the source's partitions, what becomes of later keyed writes.
func (job *copyJob) run(cmd *cobra.Command, args []string, copyTopic func(context.Context, repartition.Config) (repartition.Progress, error),
	keys func(from int) (stay bool, words string),
) (err error) {
	config, stderr := job.config, cmd.ErrOrStderr()
	if config.Partitions < 1 || config.Partitions > repartition.MaxPartitions {
		return fmt.Errorf("give --partitions, from 1 to %d: %s", repartition.MaxPartitions, cmd.UseLine())
	}
	if config.Compression.UnmarshalText([]byte(job.compression)) != nil {
		return fmt.Errorf("--compression is %q: give none, gzip, snappy, lz4 or zstd", job.compression)
	}
	if config.Brokers, config.Dialer, err = job.client.resolve(); err != nil {
		return err
	}
	config.Source, config.Destination, config.StartTimeout = args[0], args[1], job.client.timeout
	config.Logger = warningsOf(cmd)
	var latest atomic.Pointer[repartition.Progress]
	config.OnProgress = func(p repartition.Progress) {
		if stay, words := keys(p.SourcePartitions); latest.Swap(&p) == nil && p.Messages == 0 && !stay {
			fmt.Fprintln(stderr, "Warning:", words) // now, while little is lost by stopping
		}
	}
	stop := startProgress(stderr, func() string { return copyStatus(latest.Load(), config.Follow) })
	p, err := copyTopic(cmd.Context(), config)
	if stop(); err != nil {
		return copyRemedy(cmd.Context(), err, p)
	} else if latest.Load() == nil {
		return errors.New("interrupted before the copy began")
	}
	stay, words := keys(p.SourcePartitions)
	result := copyResult{config.Source, config.Destination, p.SourcePartitions, config.Partitions, p.Messages, p.Earlier, p.Left, stay}
	return show(job.out, result, func(page *page) {
		page.line(fmt.Sprintf("Copied %s from %s (%s) to %s (%d), %d in this run.",
			counted(p.Messages, "message"), config.Source, counted(p.SourcePartitions, "partition"), config.Destination, config.Partitions, p.Messages-p.Earlier))
		if config.Follow {
			page.line("Stopped following. Once the producers have stopped, run it without --follow to copy the rest.")
		}
		page.line(words)
	})
}

func copyStatus(p *repartition.Progress, follow bool) string {
	switch {
	case p == nil:
		return "checking the topics"
	case follow:
		return fmt.Sprintf("%d messages copied; following, %d offsets behind", p.Messages, p.Left)
	}
	return fmt.Sprintf("%d messages copied; %.0f%%, %d offsets to go", p.Messages, 100*float64(p.Read)/float64(max(p.Read+p.Left, 1)), p.Left)
}

// copyRemedy adds what to do, in the words of the command line.
func copyRemedy(ctx context.Context, err error, p repartition.Progress) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted after %s: run the same command to go on", counted(p.Messages, "message"))
	case errors.Is(err, repartition.ErrForeign):
		return fmt.Errorf("%w; to go on all the same, add --allow-foreign", err)
	case errors.Is(err, consumer.ErrDeleted):
		return fmt.Errorf("%w; to go on without them, add --skip-deleted", err)
	}
	return err
}
