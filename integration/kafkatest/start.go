package kafkatest

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/internal/containers"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/service"
)

//go:embed server.properties
var serverProperties string

// kafkaCluster is three nodes that outlive the test which starts them.
type kafkaCluster struct {
	addrs []string
	nodes []machine
	// remove deletes what the nodes leave behind.
	remove func() error
}

// start launches the nodes without waiting. Even if it fails the test, stop is due.
func (c *kafkaCluster) start(t testing.TB, inContainers bool, settings ...string) {
	t.Helper()
	if !tidied {
		t.Fatal("starting Kafka needs kafkatest.Main in TestMain")
	}
	ports := make([]int, nodeCount)
	for i := range ports {
		ports[i] = service.FreePort(t)
		c.addrs = append(c.addrs, service.Address(ports[i]))
	}
	if inContainers {
		c.startContainers(t, ports, settings)
	} else {
		c.startProcesses(t, ports, settings)
	}
}

func (c *kafkaCluster) startContainers(t testing.TB, ports []int, settings []string) {
	t.Helper()
	cluster, err := containers.StartKafka(ports, serverProperties+strings.Join(settings, "\n"))
	if err != nil {
		t.Fatalf("%s is not set, and no container started; %s\n%v", sharedVariable, service.Remedy, err)
	}
	c.remove = cluster.Remove
	for _, node := range cluster.Nodes {
		c.nodes = append(c.nodes, node)
	}
}

func (c *kafkaCluster) startProcesses(t testing.TB, ports []int, settings []string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "kafkatest-") //nolint:usetesting // The cluster outlives t.
	must.Succeed(t, err)
	c.remove = func() error { return os.RemoveAll(dir) }
	controllers := fmt.Sprintf("%d,%d,%d", service.FreePort(t), service.FreePort(t), service.FreePort(t))
	for i, port := range ports {
		id := strconv.Itoa(i + 1)
		node := &service.Program{Kind: "kafka", Dir: filepath.Join(dir, id), Port: port, Options: append([]string{id, controllers}, settings...)}
		c.nodes = append(c.nodes, node)
		must.Succeed(t, os.Mkdir(node.Dir, 0o700))
		must.Succeed(t, node.Start())
	}
}

// connect returns once the cluster serves.
func (c *kafkaCluster) connect(t testing.TB) *killable {
	t.Helper()
	k := &killable{client: connect(t, c.addrs), nodes: c.nodes}
	k.awaitService(t)
	return k
}

// stop does nothing if the cluster was never started.
func (c *kafkaCluster) stop() (err error) {
	for _, node := range c.nodes {
		err = errors.Join(err, node.Kill())
	}
	if c.remove != nil {
		err = errors.Join(err, c.remove())
	}
	*c = kafkaCluster{}
	return err
}
