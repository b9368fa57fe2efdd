package processes_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/internal/wire"
)

// eager gives a node its partitions back soon, so that the next fault finds it leading.
const eager = "--preferred-leader-delay=100ms"

func (l *load) controller() (node int) {
	l.t.Helper()
	wait.For(l.t, "a controller", func(ctx context.Context) error {
		req := kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}}
		resp, err := req.RequestWith(ctx, l.admin)
		if err != nil {
			return err
		}
		node = int(resp.Topics[0].Partitions[0].LeaderID)
		return wire.Error(resp.Topics[0].Partitions[0].ErrorCode)
	})
	return node
}

// inTurn does something to each node while it leads partitions, and first to the controller.
func (l *load) inTurn(c *brokerproc.Cluster, do func(*brokerproc.Process)) {
	first := l.controller()
	for i := range c.Nodes {
		node := (first+i-1)%len(c.Nodes) + 1
		l.awaitLeading(node)
		l.advance()
		do(c.Nodes[node-1])
	}
	l.advance()
	l.finish()
}

func TestKillOfAnyNodeLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	c := brokerproc.New(t, 3, eager)
	l := startLoad(t, c.Addrs, ourProducer)
	l.inTurn(c, func(p *brokerproc.Process) {
		p.Kill()
		l.advance()
		brokerproc.Restart(t, p)
	})
}

func TestKillOfAllNodesLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	c := brokerproc.New(t, 3)
	l := startLoad(t, c.Addrs, ourProducer)
	for _, p := range c.Nodes {
		p.Kill()
	}
	for _, p := range slices.Backward(c.Nodes) {
		must.Succeed(t, p.Start())
	}
	l.advance()
	l.finish()
}

func TestRollingRestartFailsNoSend(t *testing.T) {
	for name, connect := range map[string]func(testing.TB, []string) sender{"onceward": ourProducer, "franz-go": franzGo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := brokerproc.New(t, 3, eager)
			l := startLoad(t, c.Addrs, connect)
			l.inTurn(c, func(p *brokerproc.Process) {
				must.Succeed(t, p.Terminate(wait.Context(t)))
				l.advance()
				brokerproc.Restart(t, p)
			})
		})
	}
}

func TestFrozenControllerIsReplacedAndComesBack(t *testing.T) {
	t.Parallel()
	c := brokerproc.New(t, 3, eager)
	l := startLoad(t, c.Addrs, ourProducer)
	frozen := l.controller()
	l.awaitLeading(frozen)
	must.Succeed(t, c.Nodes[frozen-1].Signal(syscall.SIGSTOP))
	l.advance()
	must.Succeed(t, c.Nodes[frozen-1].Signal(syscall.SIGCONT))
	l.awaitLeading(frozen)
	l.advance()
	l.finish()
}

func TestAllNodesEndInGoodOrderTogether(t *testing.T) {
	t.Parallel()
	c := brokerproc.New(t, 3)
	for _, p := range c.Nodes {
		must.Succeed(t, p.Signal(syscall.SIGTERM))
	}
	for _, p := range c.Nodes {
		must.Succeed(t, p.Wait(wait.Context(t)))
	}
}

func TestSecondSignalEndsAHandOverThatCannotFinish(t *testing.T) {
	t.Parallel()
	c := brokerproc.New(t, 3, "--session-timeout", "30s")
	p := c.Nodes[0]
	must.Succeed(t, c.Nodes[1].Signal(syscall.SIGSTOP), c.Nodes[2].Signal(syscall.SIGSTOP), p.Signal(syscall.SIGTERM), p.Signal(syscall.SIGINT))
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait(wait.Context(t))); !ok || exit.ExitCode() != 1 {
		t.Errorf("it ended with %v", exit)
	}
}

// BenchmarkStall reports the longest that any send took while a node of three
// with default settings was ended. The peers are counted on from the controller.
func BenchmarkStall(b *testing.B) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		for distance, victim := range []string{"controller", "first peer", "second peer"} {
			b.Run(fmt.Sprint(signal, "/", victim), func(b *testing.B) {
				c := brokerproc.New(b, 3)
				l := startLoad(b, c.Addrs, ourProducer)
				var longest time.Duration
				for b.Loop() {
					node := (l.controller()+distance-1)%len(c.Nodes) + 1
					l.awaitLeading(node)
					l.advance()
					l.takeStall()
					must.Succeed(b, c.Nodes[node-1].Signal(signal))
					<-c.Nodes[node-1].Exited()
					l.advance()
					longest = max(longest, l.takeStall())
					brokerproc.Restart(b, c.Nodes[node-1])
				}
				l.finish()
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(longest.Seconds()*1000, "ms-longest-stall")
			})
		}
	}
}

func (l *load) takeStall() (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	longest, l.longestStall = l.longestStall, 0
	return longest
}
