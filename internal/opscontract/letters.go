package opscontract

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/deadletter"
)

func refuseAll(context.Context, *consumer.Message) error { return errRefused }

func (r Rig) hasTopic(t *testing.T, name string) bool {
	t.Helper()
	client, err := admin.New(r.Brokers, nil)
	must(t, err)
	defer client.Close()
	topics, err := client.Topics(t.Context())
	must(t, err)
	return slices.ContainsFunc(topics, func(topic admin.Topic) bool { return topic.Name == name })
}

// awaitCount reads a topic once the end of a transaction has let count messages through.
func (r Rig) awaitCount(t *testing.T, topic string, count int) []consumer.Scanned {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if messages := r.read(t, topic); len(messages) >= count || time.Now().After(deadline) {
			same(t, "the messages in the topic", len(messages), count)
			return messages
		}
	}
}

// DeadLetters retries and discards letters, and checks what returns to their topic.
func DeadLetters(t *testing.T, r Rig) {
	topic, dead := r.Topic(t, 2, "retention.ms=-1"), r.Topic(t, 2)
	cli, group := r.command(t, "--dead-letters", dead), r.group(topic)
	cli.list()
	// Such an id cannot be found again at the place to which a message returns.
	group.DeadLetterTopic, group.MessageID = dead, consumer.ByPosition
	first := order(topic, "", "a", "bad\x00\xff")
	first.Partition, first.Time = 1, time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	first.Headers = []kafka.Header{{Key: "tenant", Value: []byte("north")}}
	r.send(t, first, order(topic, "", "b", "bad"))
	consume(t, group, consumer.HandlerFunc(refuseAll), 2, nil)

	// A consumer that crashes before its commit sends a letter twice.
	var a, b string
	for _, letter := range r.read(t, dead) {
		if letter.Partition = 1 - letter.Partition; string(letter.Key) == "a" {
			a = letter.ID()
		} else {
			b = letter.ID()
		}
		r.send(t, letter.Message.Message)
	}
	r.send(t, order(dead, "stray", "x", "no letter"))
	refs := cli.list("stuck "+b, "stuck "+a)
	shownAsText(t, cli.ok("parked", "list"))
	same(t, "the value", cli.ok("parked", "show", refs[a], "--value"), string(first.Value))
	cli.fails("none is a dead letter", "parked", "list", "--dead-letters", topic)
	cli.fails(dead+"x", "parked", "list", "--dead-letters", dead+"x")
	cli.fails("no dead letter at 0:99", "parked", "retry", refs[a], "0:99")
	cli.fails("PARTITION:OFFSET", "parked", "discard", "7", "--yes")
	cli.fails("repeat this with --yes", "parked", "discard", refs[b])
	if r.hasTopic(t, dead+deadletter.ResolvedSuffix) || r.hasTopic(t, dead+"x") {
		t.Fatal("a look or a mistake has created a topic")
	}

	cli.ok("parked", "discard", refs[b], "--yes")
	cli.list("stuck " + a)
	cli.fails("was discarded already", "parked", "retry", refs[b])
	same(t, "the retry", cli.ok("parked", "retry", "--all"), fmt.Sprintf("retried %s (%s)\n", refs[a], a))
	cli.list()
	cli.fails("was retried already", "parked", "retry", refs[a])

	again := r.awaitCount(t, topic, 3)[2]
	same(t, "its identity and content", []string{idsIn(t, group)[2], again.FirstTopic(), string(again.Key), string(again.Value), string(again.Headers[0].Value)},
		[]string{a, topic, "a", string(first.Value), "north"})
	same(t, "its partition and time", []int64{int64(again.Partition), again.Time.UnixMilli()}, []int64{1, first.Time.UnixMilli()})
	if slices.ContainsFunc(again.Headers, func(h kafka.Header) bool { return strings.Contains(h.Key, "dead") }) {
		t.Errorf("it still has a letter's headers: %q", again.Headers)
	}

	consume(t, group, consumer.HandlerFunc(refuseAll), 3, nil)
	if cli.list("stuck " + a)[a] == refs[a] {
		t.Error("a second failure is listed as the first")
	}
}

// idsIn returns the ids that a group finds in its topic.
func idsIn(t *testing.T, group consumer.Config) (ids []string) {
	t.Helper()
	for m, err := range consumer.Scan(t.Context(), group, consumer.Range{Topic: group.Topics[0]}) {
		must(t, err)
		ids = append(ids, m.ID())
	}
	return ids
}

// LettersOfTwoGroups retries a message that two groups gave up, each under another id.
// It must come back once, and under the id that each group knows, or a store would apply it again.
func LettersOfTwoGroups(t *testing.T, r Rig) {
	topic, dead := r.Topic(t, 1), r.Topic(t, 1)
	cli, byPosition, byHeader := r.command(t, "--dead-letters", dead), r.group(topic), r.group(topic)
	byPosition.DeadLetterTopic, byHeader.DeadLetterTopic, byPosition.MessageID = dead, dead, consumer.ByPosition
	r.send(t, order(topic, "order-7", "a", "bad"))
	position := idsIn(t, byPosition)[0]
	for count := 1; count <= 2; count++ { // the second time, the copy is what fails
		consume(t, byPosition, consumer.HandlerFunc(refuseAll), count, nil)
		consume(t, byHeader, consumer.HandlerFunc(refuseAll), count, nil)
		refs := cli.list("stuck "+position, "stuck order-7")
		printed := cli.ok("parked", "retry", refs[position])
		r.awaitCount(t, topic, count+1)
		same(t, "the ids by header", idsIn(t, byHeader), slices.Repeat([]string{"order-7"}, count+1))
		same(t, "the ids by position", idsIn(t, byPosition), slices.Repeat([]string{position}, count+1))
		same(t, "the retry", printed, fmt.Sprintf("retried %s (%s)\nretried %s (order-7)\n", refs[position], position, refs["order-7"]))
		cli.list()
	}
}

// OldLetter checks that no message is sent back to a topic that would delete it.
func OldLetter(t *testing.T, r Rig) {
	topic, dead := r.Topic(t, 1, "retention.ms=360000000"), r.Topic(t, 1)
	cli, group := r.command(t, "--dead-letters", dead), r.group(topic)
	group.DeadLetterTopic = dead
	old := order(topic, "old", "a", "bad")
	old.Time = time.Now().Add(-99 * time.Hour)
	r.send(t, order(topic, "new", "a", "bad"), old)
	consume(t, group, consumer.HandlerFunc(refuseAll), 2, nil)

	cli.fails("retry it with --restamp", "parked", "retry", "--all")
	cli.fails("in place of --all", "parked", "retry", "--all", "--restamp")
	before := time.Now().Truncate(time.Millisecond)
	cli.ok("parked", "retry", cli.list("stuck new", "stuck old")["old"], "--restamp")
	if again := r.awaitCount(t, topic, 3)[2]; again.ID() != "old" || again.Time.Before(before) {
		t.Errorf("got %q of %v; want old, of now", again.ID(), again.Time)
	}
}

// RestampingTopic checks that a topic which gives each message the present time gets none back unasked.
func RestampingTopic(t *testing.T, r Rig) {
	topic, dead := r.Topic(t, 1, "message.timestamp.type=LogAppendTime"), r.Topic(t, 1)
	cli, group := r.command(t, "--dead-letters", dead), r.group(topic)
	group.DeadLetterTopic = dead
	r.send(t, order(topic, "a", "a", "bad"))
	consume(t, group, consumer.HandlerFunc(refuseAll), 1, nil)
	cli.fails("retry it with --restamp", "parked", "retry", "--all")

	// A cluster makes such a topic for any client that asks about it.
	ref, outcomes := cli.list("stuck a")["a"], dead+deadletter.ResolvedSuffix
	r.command(t).ok("topic", "create", outcomes, "--partitions", "1", "--set", "cleanup.policy=delete")
	cli.fails("--set cleanup.policy=compact", "parked", "retry", ref, "--restamp")
	r.awaitCount(t, topic, 1)
}

// RivalRetries has two people retry the same letters at once, in more than one transaction.
func RivalRetries(t *testing.T, r Rig) {
	const count = 210
	topic, dead := r.Topic(t, 1), r.Topic(t, 1)
	cli, group := r.command(t, "--dead-letters", dead), r.group(topic)
	group.DeadLetterTopic = dead
	var orders []kafka.Message
	for i := range count {
		orders = append(orders, order(topic, fmt.Sprint(i), fmt.Sprint(i), "bad"))
	}
	r.send(t, orders...)
	consume(t, group, consumer.HandlerFunc(refuseAll), count, nil)

	var rivals sync.WaitGroup
	for range 2 {
		rivals.Go(func() {
			if _, err := cli.run("parked", "retry", "--all"); err != nil && !strings.Contains(err.Error(), "someone else") {
				t.Error(err)
			}
		})
	}
	rivals.Wait()
	cli.list()
	copies := map[string]int{}
	for _, m := range r.awaitCount(t, topic, 2*count) {
		if copies[m.ID()]++; copies[m.ID()] > 2 {
			t.Errorf("%s was retried twice", m.ID())
		}
	}
}
