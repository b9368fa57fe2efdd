// Package opscontract tests the parked, audit and doctor commands as a person uses
// them. It runs on Onceward's broker and on Kafka, and on each kind of store.
package opscontract

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

// patience bounds each wait, so that a failure names what did not happen.
const patience = time.Minute

// Rig is the command, and a cluster for it.
type Rig struct {
	// Run runs the command. The error has the text of its own.
	Run     func(t *testing.T, args ...string) (stdout string, err error)
	Brokers []string
	// Topic creates a topic with an unused name, three replicas, and settings such as "retention.ms=1".
	Topic func(t testing.TB, partitions int, settings ...string) string
}

// command is the command with the flags that each call of a test repeats.
type command struct {
	t     *testing.T
	rig   Rig
	flags []string
}

func (r Rig) command(t *testing.T, flags ...string) command {
	return command{t, r, slices.Concat([]string{"--brokers", strings.Join(r.Brokers, ",")}, flags)}
}

// run puts the flags after the words, and any flags among those after its own, so that they win.
func (c command) run(args ...string) (string, error) {
	words := len(args)
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--") }); i >= 0 {
		words = i
	}
	return c.rig.Run(c.t, slices.Concat(args[:words], c.flags, args[words:])...)
}

func (c command) ok(args ...string) string {
	c.t.Helper()
	out, err := c.run(args...)
	if err != nil {
		c.t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return out
}

func (c command) fails(want string, args ...string) string {
	c.t.Helper()
	out, err := c.run(args...)
	if err == nil || !strings.Contains(err.Error(), want) {
		c.t.Fatalf("%q: got error %v; want one with %q\n%s", args, err, want, out)
	}
	return out
}

func decodeLines[T any](t *testing.T, out string) (values []T) {
	t.Helper()
	for line := range strings.Lines(out) {
		var value T
		must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// waiting is a line of parked list.
type waiting struct{ Ref, State, ID, Reason string }

// list checks the states and ids, as in "stuck a", and returns the refs by id.
func (c command) list(want ...string) map[string]string {
	c.t.Helper()
	var got []string
	refs := map[string]string{}
	for _, w := range decodeLines[waiting](c.t, c.ok("parked", "list", "--json")) {
		got, refs[w.ID] = append(got, w.State+" "+w.ID), w.Ref
	}
	slices.Sort(got)
	same(c.t, "what waits", got, want)
	return refs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// hostile would clear a terminal.
const hostile = "\x1b[2J"

func shownAsText(t *testing.T, out string) {
	t.Helper()
	if strings.Contains(out, "\x1b") || !strings.Contains(out, `\x1b[2J`) {
		t.Errorf("the escape is not shown as text in %q", out)
	}
}

var errRefused = consumer.Permanent(errors.New("card refused" + hostile))

func order(topic, id, key, value string) kafka.Message {
	m := kafka.Message{Topic: topic, Key: []byte(key), Value: []byte(value)}
	if id == "" {
		return m
	}
	return producer.WithID(m, id)
}

// send puts every message in its Partition.
func (r Rig) send(t *testing.T, messages ...kafka.Message) {
	t.Helper()
	p, err := producer.New(producer.Config{
		Brokers: r.Brokers, Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition }),
	})
	must(t, err)
	for _, m := range messages {
		must(t, p.SendAsync(t.Context(), m, func(_ kafka.Message, err error) {
			if err != nil {
				t.Error(err)
			}
		}))
	}
	must(t, errors.Join(p.Flush(t.Context()), p.Close()))
}

func (r Rig) group(topic string) consumer.Config {
	return consumer.Config{Brokers: r.Brokers, GroupID: "billing-" + rand.Text(), Topics: []string{topic}, Logger: slog.New(slog.DiscardHandler)}
}

// read returns all that a topic holds.
func (r Rig) read(t *testing.T, topic string) (messages []consumer.Scanned) {
	t.Helper()
	for m, err := range consumer.Scan(t.Context(), r.group(topic), consumer.Range{Topic: topic}) {
		must(t, err)
		messages = append(messages, m)
	}
	return messages
}

// consume runs the group until it has committed count messages in all, and done, if given, is true.
func consume(t *testing.T, config consumer.Config, handler consumer.Handler, count int, done func() bool) {
	t.Helper()
	c, err := consumer.New(config)
	must(t, err)
	ctx, stop := context.WithTimeout(t.Context(), patience)
	ended := make(chan error, 1)
	go func() {
		ended <- c.Run(ctx, handler)
		stop()
	}()
	for err == nil && (committed(ctx, config) < count || done != nil && !done()) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			err = fmt.Errorf("the group did not finish %d messages: %w", count, ctx.Err())
		}
	}
	stop()
	must(t, errors.Join(err, <-ended, c.Close()))
}

// committed stops counting at an error, which makes its caller ask again.
func committed(ctx context.Context, config consumer.Config) (count int) {
	for m, err := range consumer.Scan(ctx, config, consumer.Range{Topic: config.Topics[0]}) {
		if err == nil && m.Committed {
			count++
		}
	}
	return count
}
