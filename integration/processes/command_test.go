package processes_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/service"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/producer"
)

func expectFailure(t *testing.T, flags []string, words string) {
	t.Helper()
	var said strings.Builder
	p := &brokerproc.Process{Flags: flags, Log: &said}
	must.Succeed(t, p.Start())
	defer p.Kill()
	if _, err := p.Ready(wait.Context(t)); err == nil {
		t.Fatalf("%q was not refused", flags)
	}
	if p.Kill(); p.Wait(t.Context()) == nil || !strings.Contains(said.String(), words) {
		t.Errorf("%q ended with %v and said %q, want a failure with %q", flags, p.Wait(t.Context()), &said, words)
	}
}

func TestOneNodeServesGroupsAndTransactionsThroughAKill(t *testing.T) {
	t.Parallel()
	ctx := wait.Context(t)
	p, addrs := brokerproc.Run(t, "--dir", t.TempDir(), "--nodes", "1", "--listen", service.Address(service.FreePort(t)))
	admin, err := cluster.New(addrs, nil)
	must.Succeed(t, err)
	defer admin.Close()
	writer, err := producer.New(producer.Config{Brokers: addrs, TransactionalID: "checkout", Logger: logger(t)})
	must.Succeed(t, err, admin.CreateTopic(ctx, topic, 1))
	defer func() { must.Succeed(t, writer.Close()) }()
	transact := func(value string, outcome error) {
		t.Helper()
		err := writer.Transact(ctx, func(tx *producer.Tx) error {
			return errors.Join(tx.Send(ctx, kafka.Message{Topic: topic, Value: []byte(value)}), outcome)
		})
		if !errors.Is(err, outcome) {
			t.Fatal(err)
		}
	}
	expect := func(want string) {
		t.Helper()
		reader, err := consumer.New(consumer.Config{Brokers: addrs, GroupID: "billing", Topics: []string{topic}, Logger: logger(t)})
		must.Succeed(t, err)
		m, err := reader.Fetch(ctx)
		must.Succeed(t, err)
		if must.Succeed(t, reader.Commit(ctx, m), reader.Close()); string(m.Value) != want {
			t.Errorf("read %q, want %q", m.Value, want)
		}
	}
	transact("first", nil)
	transact("aborted", context.Canceled)
	expect("first")
	brokerproc.Restart(t, p)
	transact("second", nil)
	expect("second")
	must.Succeed(t, p.Terminate(ctx))
}

func TestDirectoryInUseIsRefused(t *testing.T) {
	t.Parallel()
	c := brokerproc.New(t, 3)
	expectFailure(t, c.Nodes[1].Flags, "in use by another broker, which runs node 2")
	expectFailure(t, []string{"--dir", c.Dir, "--listen", "127.0.0.1:0"}, "in use")
}

func TestNodeOfAnotherClusterEndsAndHarmsNothing(t *testing.T) {
	t.Parallel()
	ours, theirs := brokerproc.New(t, 3), brokerproc.New(t, 3)
	l := startLoad(t, ours.Addrs, ourProducer)
	for _, p := range append(theirs.Nodes, ours.Nodes[2]) {
		p.Kill()
	}
	flags := slices.Clone(ours.Nodes[2].Flags)
	flags[slices.Index(flags, ours.Dir)] = theirs.Dir
	expectFailure(t, flags, "not of the same cluster")
	brokerproc.Restart(t, ours.Nodes[2])
	l.advance()
	l.finish()
}

func TestNodeThatCannotGoOnEndsTheProcess(t *testing.T) {
	t.Parallel()
	c := brokerproc.New(t, 1)
	must.Succeed(t, c.Nodes[0].Terminate(wait.Context(t)), os.RemoveAll(filepath.Join(c.Dir, "node-1", "controller")))
	expectFailure(t, c.Nodes[0].Flags, "restore the whole directory")
}
