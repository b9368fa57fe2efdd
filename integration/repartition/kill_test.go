// Package repartition_test kills the command that copies a topic, on both kinds of broker.
package repartition_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/producer"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func TestKilledCommandResumesWithNothingLostOrDoubled(t *testing.T) {
	_, err := brokerproc.Build() // before any test's time runs
	must.Succeed(t, err)
	kafkatest.Each(t, func(t *testing.T, c kafkatest.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		source, destination := c.Topic(t, 3, "retention.ms=999999999", "message.timestamp.type=LogAppendTime"), c.Name(t)
		client, err := admin.New(c.Addrs(), nil)
		must.Succeed(t, err)
		defer client.Close()
		p, err := producer.New(producer.Config{Brokers: c.Addrs(), TransactionalID: c.Name(t)})
		must.Succeed(t, err)
		defer func() { _ = p.Close() }()
		var sent int
		send := func(outcome error) error {
			return p.Transact(ctx, func(tx *producer.Tx) error {
				for range 2000 {
					sent++
					must.Succeed(t, tx.SendAsync(ctx, kafka.Message{Topic: source, Key: fmt.Append(nil, sent%50), Value: fmt.Append(nil, sent)}, nil))
				}
				must.Succeed(t, p.Flush(ctx))
				return outcome
			})
		}
		command := func(flags ...string) *exec.Cmd {
			cmd := brokerproc.Command(ctx, append([]string{
				"topic", "repartition", source, destination, "--partitions", "5", "--brokers", strings.Join(c.Addrs(), ","),
			}, flags...)...)
			cmd.Stderr = t.Output()
			return cmd
		}
		// look says how many offsets the destination has, and whether a transaction is open in it.
		look := func() (offsets int64, open bool) {
			must.Succeed(t, ctx.Err())
			topics, _ := client.Topics(ctx, destination) // it may not exist yet
			client.ReadOffsets(ctx, topics)
			for _, topic := range topics {
				for _, p := range topic.Partitions {
					offsets, open = offsets+max(p.HighWatermark, 0), open || p.LastStable >= 0 && p.LastStable < p.HighWatermark
				}
			}
			return offsets, open
		}
		scan := func(topic string) (byKey map[string][]string, count int64) {
			byKey = map[string][]string{}
			for m, err := range consumer.Scan(ctx, consumer.Config{Brokers: c.Addrs(), GroupID: source, MessageID: consumer.ByPosition}, consumer.Range{Topic: topic}) {
				must.Succeed(t, err)
				byKey[string(m.Key)] = append(byKey[string(m.Key)], fmt.Sprintln(m.FirstTopic(), m.ID(), m.Time.UnixMilli(), string(m.Value)))
				count++
			}
			return byKey, count
		}

		// Each kill follows the first sight of new copies. It is in time if their transaction stays open.
		for kills, inTime := 0, 0; kills < 3 || inTime == 0; kills++ {
			must.Succeed(t, send(nil))
			before, _ := look()
			cmd := command("--follow")
			must.Succeed(t, cmd.Start())
			for now := before; now < before+100; {
				now, _ = look()
			}
			must.Succeed(t, cmd.Process.Kill())
			_ = cmd.Wait() // killed
			if _, open := look(); open {
				inTime++
			}
		}
		// Of two that follow at once, one gives up.
		ended := make(chan error, 2)
		rivals := []*exec.Cmd{command("--follow"), command("--follow")}
		for _, cmd := range rivals {
			var said strings.Builder
			cmd.Stderr = &said
			must.Succeed(t, cmd.Start())
			go func() { ended <- errors.Join(cmd.Wait(), errors.New(said.String())) }()
		}
		for len(ended) == 0 {
			must.Succeed(t, send(nil))
		}
		if err := <-ended; !strings.Contains(err.Error(), "taken the copy over") {
			t.Errorf("the first rival to end: %v", err)
		}
		for _, cmd := range rivals {
			_ = cmd.Process.Kill() // one has ended
		}
		t.Logf("the other: %v", <-ended)

		if send(os.ErrInvalid) == nil {
			t.Fatal("the source does not end in an aborted transaction")
		}
		said, err := command().Output()
		must.Succeed(t, err)

		want, count := scan(source)
		got, _ := scan(destination)
		if diff := cmp.Diff(want, got); diff != "" || count != int64(sent-2000) {
			t.Errorf("%d sent, %d committed; the copy differs by:\n%.3000s", sent, count, diff)
		}
		if !strings.HasPrefix(string(said), fmt.Sprintf("Copied %d messages", count)) {
			t.Errorf("the command said %q of %d messages", said, count)
		}
		offsets, _ := look()
		t.Logf("%d messages take %d offsets", count, offsets)
		settings, err := client.TopicSettings(ctx, destination)
		if must.Succeed(t, err); settings["retention.ms"].Value != "999999999" {
			t.Errorf("retention.ms is %v", settings["retention.ms"])
		}
	})
}
