package broker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, config broker.Config) (*broker.Cluster, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	c, err := broker.Start(ctx, config)
	if err == nil {
		t.Cleanup(func() { must(t, c.Close()) })
	}
	return c, err
}

// used returns the directory of a closed cluster that holds one order.
func used(t *testing.T, nodes int) string {
	dir := filepath.Join(t.TempDir(), "not", "there", "yet")
	c, err := start(t, broker.Config{Dir: dir, Nodes: nodes})
	must(t, err)
	p, err := producer.New(producer.Config{Brokers: c.Addrs()})
	must(t, err, c.CreateTopic(t.Context(), topic, 1))
	must(t, p.Send(t.Context(), kafka.Message{Topic: topic, Value: []byte("the order")}), p.Close(), c.Close())
	return dir
}

func expectOrder(t *testing.T, config broker.Config) {
	t.Helper()
	c, err := start(t, config)
	must(t, err)
	reader, err := consumer.New(consumer.Config{Brokers: c.Addrs(), GroupID: groupID, Topics: []string{topic}})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	m, err := reader.Fetch(ctx)
	must(t, err, reader.Close())
	if string(m.Value) != "the order" {
		t.Errorf("read %q", m.Value)
	}
}

func expectRefusal(t *testing.T, config broker.Config, words ...string) {
	t.Helper()
	_, err := start(t, config)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("want an error with %q, got %v", word, err)
		}
	}
}

func TestDataOutlivesClose(t *testing.T) {
	for _, nodes := range []int{1, 2, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			expectOrder(t, broker.Config{Dir: used(t, nodes), Nodes: nodes})
		})
	}
}

func TestEveryProblemOfAConfigIsNamed(t *testing.T) {
	expectRefusal(t, broker.Config{Nodes: 10, Listen: []string{"0.0.0.0:0"}, SessionTimeout: time.Millisecond, SegmentBytes: -1},
		"Dir is empty", "Nodes is 10", "1 addresses for 10", "0.0.0.0:0 is not a loopback", "SessionTimeout is 1ms", "SegmentBytes is -1")
}

func TestDirectoryServesOneClusterOfOneSize(t *testing.T) {
	t.Parallel()
	dir := used(t, 3)
	expectRefusal(t, broker.Config{Dir: dir, Nodes: 1}, "node 1 of 3")
	expectOrder(t, broker.Config{Dir: dir})
	expectRefusal(t, broker.Config{Dir: dir}, "in use")
}

func TestFolderOfAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	dir, other := used(t, 3), used(t, 3)
	must(t, os.RemoveAll(filepath.Join(dir, "node-2")), os.Rename(filepath.Join(other, "node-2"), filepath.Join(dir, "node-2")))
	expectRefusal(t, broker.Config{Dir: dir}, "different clusters")
}

func TestLostMetadataIsAnErrorAndDeletesNothing(t *testing.T) {
	t.Parallel()
	dir, aside := used(t, 3), filepath.Join(t.TempDir(), "controller")
	folder := func(node int) string { return filepath.Join(dir, fmt.Sprint("node-", node), "controller") }
	must(t, os.Rename(folder(1), aside), os.RemoveAll(folder(2)), os.RemoveAll(folder(3)))
	expectRefusal(t, broker.Config{Dir: dir}, "no node has an intact copy")
	must(t, os.Rename(aside, folder(1)))
	expectOrder(t, broker.Config{Dir: dir})
}

func TestCreateTopicMayBeRepeated(t *testing.T) {
	t.Parallel()
	c, err := start(t, broker.Config{Dir: t.TempDir(), Listen: []string{"localhost:0"}})
	must(t, err)
	longest := strings.Repeat("x", 249)
	must(t, c.CreateTopic(t.Context(), longest, 2), c.CreateTopic(t.Context(), longest, 2))
	if err := c.CreateTopic(t.Context(), longest, 3); !errors.Is(err, kafka.TopicAlreadyExists) {
		t.Error(err)
	}
	if addrs := c.Addrs(); len(addrs) != 1 || !strings.HasPrefix(addrs[0], "127.0.0.1:") {
		t.Errorf("listening on %v", addrs)
	}
}
