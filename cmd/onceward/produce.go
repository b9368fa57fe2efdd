package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/producer"
)

// What a producer allows as its MaxBatchBytes, and what a topic takes unless it says otherwise.
const leastMessageLimit, usualMessageLimit, greatestMessageLimit = 128, 1_048_588, 64 << 20

// produceBuffer bounds the messages that await their result, and so those that a failure can leave in doubt.
const produceBuffer = 8 << 20

func produceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "produce TOPIC", Short: "Send lines to a topic, each once, and those of a key in order", Args: needs("TOPIC"),
		Long: `Send each line of standard input, or of --file, to a topic. Blank lines are skipped.

With --json a line is {"key":"c1","id":"order-7","value":"...","headers":{"a":"b"}}, or
whatever "consume --json" prints. A file is checked whole before anything is sent. From a
pipe it stops at the first bad line, and says which lines are left to send.

Give ids from the first run on, with --id-field, --id-prefix or "id". A dedup store needs them,
and only they make it safe to resend lines whose fate an outage has left in doubt.`,
		Example: `  echo hello | onceward produce greetings
  onceward produce orders --file orders.jsonl --key-field customer --id-field id
  onceward produce refunds --file refunds.txt --id-prefix refunds-2026-03-01
  onceward consume orders --json | onceward produce orders --json --brokers other:9092`,
	}
	format := inputFormat{lines: lineSet{{1, lastLine}}}
	set := cmd.Flags()
	file := set.String("file", "-", "read this `file`; - is standard input")
	set.BoolVar(&format.json, "json", false, "read a message from each line of JSON, and print the result as JSON")
	set.BoolVar(&format.raw, "raw", false, "send the bytes between line feeds as they are: keep empty lines, carriage returns and what is not UTF-8")
	set.Var(&format.separator, "key-separator", "take what comes before this `text` as the key; \\t is a tab")
	set.StringVar(&format.keyField, "key-field", "", "take the key from this `field` of a value that is a JSON object")
	set.StringVar(&format.idField, "id-field", "", "take the id, which dedup stores need, from this `field` of such a value")
	set.StringVar(&format.idPrefix, "id-prefix", "", "give each line that has no id this `text`, a slash and its line number as one; use a text for one input only")
	set.Var(&format.lines, "lines", "send only these lines, such as 3,7-9,12- or those listed in @FILE, as after a failure")
	flags := addClientFlags(cmd)
	cmd.ValidArgsFunction = flags.completeTopics(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := errors.Join(excludes(set, "json", "raw", "key-separator", "key-field", "id-field"),
			excludes(set, "key-separator", "key-field"), excludes(set, "id-field", "id-prefix")); err != nil {
			return err
		}
		if len(format.idPrefix) > maxIDPrefix {
			return fmt.Errorf("--id-prefix has %d bytes, and may have %d", len(format.idPrefix), maxIDPrefix)
		}
		input := cmd.InOrStdin()
		if *file != "-" {
			opened, err := os.Open(*file)
			if err != nil {
				return fmt.Errorf("--file: %w", err)
			}
			defer func() { _ = opened.Close() }() // it was only read
			input = opened
		}
		return runProduce(cmd, flags, args[0], &format, input)
	}
	return cmd
}

func runProduce(cmd *cobra.Command, flags *clientFlags, topic string, format *inputFormat, input io.Reader) error {
	err := flags.withAdmin(func(ctx context.Context, client *admin.Client, _ []string) (err error) {
		format.maxMessage, err = messageLimit(ctx, client, topic)
		return err
	})(cmd, nil)
	if err == nil {
		err = checkWhole(cmd, format, input)
	}
	if err != nil {
		return err
	}
	config := producer.Config{
		MaxBatchBytes: format.maxMessage, BufferBytes: max(produceBuffer, 2*format.maxMessage),
		CloseTimeout: time.Millisecond, Logger: warningsOf(cmd), // the delivery does the waiting
	}
	if config.Brokers, config.Dialer, err = flags.resolve(); err != nil {
		return err
	}
	p, err := producer.New(config)
	if err != nil {
		return err
	}
	d := &delivery{producer: p, topic: topic, wanted: format.lines, patience: flags.timeout}
	stop := startProgress(cmd.ErrOrStderr(), d.status)
	err = d.run(cmd.Context(), format.read(input))
	stop()
	if err != nil {
		return err
	}
	result := struct {
		Topic  string `json:"topic"`
		Stored int    `json:"stored"`
	}{topic, d.stored}
	return show(&output{cmd, format.json}, result, func(p *page) {
		p.line(fmt.Sprintf("Stored %s in topic %s.", counted(d.stored, "message"), topic))
	})
}

// messageLimit also finds out that the topic exists, before anyone types a message for it.
func messageLimit(ctx context.Context, client *admin.Client, topic string) (int, error) {
	if _, err := client.Topic(ctx, topic); err != nil {
		return 0, err
	}
	settings, err := client.TopicSettings(ctx, topic)
	if errors.Is(err, kafka.TopicAuthorizationFailed) { // the right to write does not bring the right to see settings
		return usualMessageLimit, nil
	} else if err != nil {
		return 0, err
	}
	limit, err := strconv.Atoi(settings["max.message.bytes"].Value)
	if err != nil {
		limit = usualMessageLimit
	}
	return min(max(limit, leastMessageLimit), greatestMessageLimit), nil
}

// checkWhole reads through an input that can be read twice, and rewinds it.
func checkWhole(cmd *cobra.Command, format *inputFormat, input io.Reader) error {
	file, ok := input.(*os.File)
	if !ok {
		return nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	var checked atomic.Int64
	defer startProgress(cmd.ErrOrStderr(), func() string { return "checked " + counted(checked.Load(), "line") })()
	for line := range format.read(file) {
		if err := cmp.Or(line.err, cmd.Context().Err()); err != nil {
			return fmt.Errorf("nothing was sent: line %d: %w", line.number, err)
		}
		checked.Store(int64(line.number))
	}
	_, err = file.Seek(start, io.SeekStart)
	return err
}
