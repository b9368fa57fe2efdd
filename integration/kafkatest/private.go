package kafkatest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/onceward/onceward/integration/internal/service"
)

// quickFailover replaces a killed leader after 3 s, not 9.
const quickFailover = "broker.session.timeout.ms=3000"

// kafkaCluster is three nodes that outlive a test.
type kafkaCluster struct {
	addrs []string
	nodes []machine
	// remove deletes what the nodes leave behind.
	remove func() error
}

// lender hands one cluster to one test at a time, since a start takes many seconds.
type lender struct {
	// tidied is set if Main will call stop.
	tidied bool

	turn    sync.Mutex
	cluster *kafkaCluster
	// sound is set if the last test's cluster was healed.
	sound bool
}

var private lender

// Private waits until the test binary's own Kafka cluster is free, and lends
// it until the test ends. It needs Main.
func Private(t testing.TB) Killable {
	t.Helper()
	if !private.tidied {
		t.Fatal("a private Kafka cluster needs kafkatest.Main in TestMain")
	}
	private.turn.Lock()
	t.Cleanup(private.turn.Unlock)
	if !private.sound {
		must(t, private.stop())
		private.cluster = new(kafkaCluster)
		private.cluster.startProcesses(t)
	}
	private.sound = false
	k := &killable{client: connect(t, private.cluster.addrs), nodes: private.cluster.nodes}
	k.awaitService(t)
	t.Cleanup(func() {
		for node := 1; node <= nodeCount; node++ {
			k.Restart(t, node)
		}
		k.Settle(t)
		k.deleteOwnTopics(t)
		private.sound = true
	})
	return k
}

func (l *lender) stop() (err error) {
	if l.cluster == nil {
		return nil
	}
	for _, node := range l.cluster.nodes {
		err = errors.Join(err, node.Kill())
	}
	if l.cluster.remove != nil {
		err = errors.Join(err, l.cluster.remove())
	}
	l.cluster = nil
	return err
}

func (c *kafkaCluster) startProcesses(t testing.TB) {
	t.Helper()
	dir, err := os.MkdirTemp("", "kafkatest-") //nolint:usetesting // The cluster outlives t.
	must(t, err)
	c.remove = func() error { return os.RemoveAll(dir) }
	controllers := fmt.Sprintf("%d,%d,%d", service.FreePort(t), service.FreePort(t), service.FreePort(t))
	for i := range nodeCount {
		id := strconv.Itoa(i + 1)
		node := &service.Program{
			Kind: "kafka", Dir: filepath.Join(dir, id), Port: service.FreePort(t), Options: []string{id, controllers, quickFailover},
		}
		c.addrs, c.nodes = append(c.addrs, service.Address(node.Port)), append(c.nodes, node)
		must(t, os.Mkdir(node.Dir, 0o700))
		must(t, node.Start())
	}
}
