package broker_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/cluster"
)

var (
	firstPort  = rand.Int32N(9000)
	portsTried atomic.Int32
)

// apart describes nodes that each run as if in a process of their own. Their
// ports lie below those that the system gives out, so that they stay free.
func apart(t *testing.T, host string, nodes int) (configs []broker.Config) {
	var peers []string
	for tries := 0; len(peers) < nodes; tries++ {
		addr := net.JoinHostPort(host, fmt.Sprint(10000+(firstPort+portsTried.Add(1))%9000))
		listener, err := net.Listen("tcp", addr)
		if err == nil {
			defer func() { _ = listener.Close() }()
			peers = append(peers, addr)
		} else if tries > 100 {
			t.Fatal(err)
		}
	}
	for id := range nodes {
		configs = append(configs, broker.Config{Dir: t.TempDir(), NodeID: id + 1, Peers: peers, Security: broker.Security{ClusterSecret: "sixteen bytes or more"}})
	}
	return configs
}

func startApart(t *testing.T, configs []broker.Config) []*broker.Cluster {
	nodes, failures := make([]*broker.Cluster, len(configs)), make([]error, len(configs))
	var starting sync.WaitGroup
	for i, config := range configs {
		starting.Go(func() { nodes[i], failures[i] = start(t, config) })
	}
	starting.Wait()
	must(t, failures...)
	return nodes
}

func TestNodesApartRefuseWhatWasMeantForAnother(t *testing.T) {
	t.Parallel()
	configs := apart(t, "localhost", 3)
	nodes := startApart(t, configs)
	if addrs := nodes[1].Addrs(); !slices.Equal(addrs, configs[1].Peers[1:2]) {
		t.Errorf("node 2 is at %v", addrs)
	}
	must(t, nodes[0].CreateTopic(t.Context(), topic, 1), nodes[1].Close(), nodes[2].Close())

	with := func(change func(*broker.Config)) broker.Config {
		config := configs[1]
		change(&config)
		return config
	}
	expectRefusal(t, with(func(c *broker.Config) { c.Dir = configs[2].Dir }), "belongs to node 3", "node 2 has never run there")
	expectRefusal(t, with(func(c *broker.Config) { c.Dir = filepath.Join(c.Dir, "node-2") }), "the folder of node 2")
	expectRefusal(t, with(func(c *broker.Config) { c.Peers = c.Peers[:2] }), "node 2 of 3", "keeps its number of nodes")
	expectRefusal(t, with(func(c *broker.Config) { c.Peers, c.Dir = c.Peers[:2], t.TempDir() }), "its cluster has 3 nodes")
	misplaced := t.TempDir()
	must(t, os.CopyFS(filepath.Join(misplaced, "node-2"), os.DirFS(filepath.Join(configs[2].Dir, "node-3"))))
	expectRefusal(t, with(func(c *broker.Config) { c.Dir = misplaced }), "node 3 of 3, not to node 2")

	configs[2].Dir = t.TempDir() // as on a new disk
	must(t, startApart(t, configs[1:])[1].CreateTopic(t.Context(), topic, 1))
}

func TestClientsAreGivenTheAdvertisedAddress(t *testing.T) {
	t.Parallel()
	listen := apart(t, "127.0.0.1", 1)[0].Peers
	c, err := start(t, broker.Config{Dir: t.TempDir(), Listen: listen, Advertise: []string{"outside.test:1"}})
	must(t, err)
	client, err := cluster.New(listen, nil)
	must(t, err, c.CreateTopic(t.Context(), topic, 1))
	defer client.Close()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)
	must(t, err)
	if b := resp.Brokers[0]; b.Host != "outside.test" || b.Port != 1 || c.Addrs()[0] != "outside.test:1" {
		t.Errorf("clients are given %+v, and the program %v", b, c.Addrs())
	}
}
