// Package kafkatest runs one test on both Onceward's broker and Apache Kafka.
// Either has three nodes, numbered from 1 in the order of Addrs. Whatever goes
// wrong fails the test, so call the methods from the goroutine of the t that
// you pass. Each of them outlasts failovers, for up to two minutes.
package kafkatest

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/onceward/onceward/broker/brokertest"
)

const nodeCount = 3

// tidied is set if Main will stop the clusters that tests start.
var tidied bool

// Cluster is one test's use of a cluster. It is safe for concurrent use. When
// the test ends, its topics are deleted: those that it created, and any whose
// name has a Name in it.
type Cluster interface {
	Addrs() []string
	// Name returns an unused name for a group, a transactional id or a topic.
	Name(t testing.TB) string
	// Topic is CreateTopic with a Name, which it returns.
	Topic(t testing.TB, partitions int, settings ...string) string
	// CreateTopic creates a topic with three replicas and settings such as
	// "cleanup.policy=compact". It returns once every node knows the topic, and
	// every partition is served.
	CreateTopic(t testing.TB, name string, partitions int, settings ...string)
	// DeleteTopic returns once no node knows the topic.
	DeleteTopic(t testing.TB, name string)
	// AddPartitions grows a topic to total partitions, and returns as CreateTopic does.
	AddPartitions(t testing.TB, topic string, total int)
	// DeleteRecords makes before the partition's first offset.
	DeleteRecords(t testing.TB, topic string, partition int, before int64)
	// Leader waits until a live node serves the partition, and all live nodes name it.
	Leader(t testing.TB, topic string, partition int) int
	// Coordinator is Leader for a group.
	Coordinator(t testing.TB, group string) int
	// Committed returns a group's offsets by partition, without those that have
	// none. It waits for the end of any transaction that has offsets of the group.
	Committed(t testing.TB, group, topic string) map[int]int64
}

// Killable is a cluster that no other test is using.
type Killable interface {
	Cluster
	// Kill ends a node as SIGKILL does. It is down until Restart.
	Kill(t testing.TB, node int)
	// Restart starts a node that is down, without waiting for it.
	Restart(t testing.TB, node int)
	// Settle waits until each partition's in-sync replicas are exactly those
	// that are up. That takes two nodes.
	Settle(t testing.TB)
}

// Each runs test as the subtest "onceward" on a fresh embedded cluster, and as
// "kafka" on the cluster that all tests share, which it must not harm.
// That is the one at ONCEWARD_KAFKA, or else one in containers, which needs Main.
func Each(t *testing.T, test func(t *testing.T, c Cluster)) {
	t.Helper()
	t.Run("onceward", func(t *testing.T) { test(t, embedded(t)) })
	t.Run("kafka", func(t *testing.T) { test(t, Shared(t)) })
}

// EachPrivate is Each on clusters whose nodes test may kill, and leave down.
// It needs Main. Call t.Parallel before EachPrivate if at all, never in test,
// which would pause while others wait for its cluster.
func EachPrivate(t *testing.T, test func(t *testing.T, c Killable)) {
	t.Helper()
	t.Run("onceward", func(t *testing.T) { test(t, embedded(t)) })
	t.Run("kafka", func(t *testing.T) { test(t, Private(t)) })
}

// Main runs the tests, and then stops the clusters that they started. Call it from TestMain.
func Main(m *testing.M) {
	tidied = true
	m.Run()
	if err := errors.Join(private.cluster.stop(), shared.cluster.stop()); err != nil {
		fmt.Fprintln(os.Stderr, "stop Kafka:", err)
		os.Exit(1)
	}
}

func embedded(t testing.TB) Killable {
	t.Helper()
	cluster := brokertest.New(t)
	k := &killable{client: connect(t, cluster.Addrs())}
	for node := 1; node <= nodeCount; node++ {
		k.nodes = append(k.nodes, embeddedNode{cluster, node})
	}
	return k
}

type embeddedNode struct {
	cluster *brokertest.Cluster
	node    int
}

func (n embeddedNode) Start() error { return n.cluster.Restart(n.node) }

func (n embeddedNode) Kill() error {
	n.cluster.Kill(n.node)
	return nil
}

// Crashed has nothing to add, since an embedded node logs to the test's output.
func (embeddedNode) Crashed() error { return nil }
