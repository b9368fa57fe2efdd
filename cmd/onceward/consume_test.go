package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/onceward/onceward/broker/brokertest"
)

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestWhatCannotBePrintedIsNotCommitted(t *testing.T) {
	_, brokers := clusterWithTopic(t)
	if _, _, err := onceward(t, `{"value":"a\nb"}`, "produce", "t", "--json", brokers); err != nil {
		t.Fatal(err)
	}
	expectError(t, execute(t.Context(), nil, fullDisk{}, t.Output(), "consume", "t", brokers), "no space left")
	expectError(t, execute(t.Context(), nil, fullDisk{}, t.Output(), "consume", "t", "--group=g", brokers), "no space left")
	stdout, stderr, err := onceward(t, "", "consume", "t", "--group=g", "--limit=1", brokers)
	if err != nil || stdout != "a\nb\n" || !strings.Contains(stderr, "as in 1 message here; --json can") {
		t.Fatalf("%q, %q, %v", stdout, stderr, err)
	}
}

func TestProduceAndFollowOutlastTheLeader(t *testing.T) {
	cluster, brokers := clusterWithTopic(t)
	stdin, typing := io.Pipe()
	screen, stdout := io.Pipe()
	produced := make(chan error, 1)
	go func() { produced <- execute(t.Context(), stdin, io.Discard, t.Output(), "produce", "t", brokers) }()
	go func() {
		stdout.CloseWithError(execute(t.Context(), nil, stdout, t.Output(), "consume", "t", "--follow", "--limit=2", brokers))
	}()
	fmt.Fprintln(typing, "a")
	if _, err := io.ReadFull(screen, make([]byte, len("a\n"))); err != nil {
		t.Fatal(err)
	}
	leader, err := cluster.Leader(t.Context(), "t", 0)
	if err != nil {
		t.Fatal(err)
	}
	cluster.Kill(leader)
	fmt.Fprintln(typing, "b")
	rest, err := io.ReadAll(screen)
	if err = errors.Join(err, typing.Close(), <-produced); err != nil || string(rest) != "b\n" {
		t.Fatalf("%q, %v", rest, err)
	}
	expectOutput(t, "a\nb\n", "consume", "t", brokers)
}

func TestAClosedPipeEndsAMemberInGoodOrder(t *testing.T) {
	_, brokers := clusterWithTopic(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- execute(t.Context(), nil, w, t.Output(), "consume", "t", "--group=g", brokers) }()
	_, _, first := onceward(t, "a", "produce", "t", brokers)
	_, read := io.ReadFull(r, make([]byte, len("a\n")))
	closed := r.Close()
	_, _, second := onceward(t, "b", "produce", "t", brokers)
	if err := errors.Join(first, read, closed, second, <-ended, w.Close()); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, "b\n", "consume", "t", "--group=g", "--limit=1", brokers)
}

func TestFollowOutlastsTheWholeClusterButNotItsTopic(t *testing.T) {
	t.Parallel()
	cluster := brokertest.New(t)
	brokers := "--brokers=" + strings.Join(cluster.Addrs(), ",")
	run := func(stdin string, args ...string) {
		t.Helper()
		if _, _, err := onceward(t, stdin, append(args, brokers)...); err != nil {
			t.Fatal(err)
		}
	}
	run("", "topic", "create", "t", "--partitions=1")
	screen, stdout := io.Pipe()
	go func() {
		stdout.CloseWithError(execute(t.Context(), nil, stdout, t.Output(), "consume", "t", "--follow", brokers))
	}()
	lines := bufio.NewReader(screen)
	passes := func(line string) {
		t.Helper()
		run(line, "produce", "t")
		if got, err := lines.ReadString('\n'); err != nil || got != line {
			t.Fatalf("got %q, %v; want %q", got, err, line)
		}
	}
	passes("a\n")
	for node := 1; node <= 3; node++ {
		cluster.Kill(node)
	}
	if err := errors.Join(cluster.Restart(), cluster.Settle(t.Context())); err != nil {
		t.Fatal(err)
	}
	passes("b\n")
	run("", "topic", "delete", "t", "--yes")
	_, err := lines.ReadString('\n')
	expectError(t, err, `topic "t" was deleted`)
}

func TestAPartitionIsReadWhileAnotherIsDown(t *testing.T) {
	cluster, brokers := clusterWithTopic(t)
	_, _, created := onceward(t, "", "topic", "create", "two", "--partitions=2", "--replicas=1", brokers)
	_, _, produced := onceward(t, "a\t0\nd\t1", "produce", "two", `--key-separator=\t`, brokers)
	leader, err := cluster.Leader(t.Context(), "two", 0)
	if err := errors.Join(created, produced, err); err != nil {
		t.Fatal(err)
	}
	cluster.Kill(leader)
	expectOutput(t, "d\t1\n", "consume", "two", "--partition=1", `--key-separator=\t`, brokers)
}
