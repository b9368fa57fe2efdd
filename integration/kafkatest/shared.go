package kafkatest

import (
	"os"
	"strings"
	"sync"
	"testing"
)

const sharedVariable = "ONCEWARD_KAFKA"

// shared stands in for the cluster that the environment does not name.
var shared struct {
	sync.Mutex
	cluster      kafkaCluster
	tried, ready bool
}

// Shared returns the Kafka cluster of Each.
func Shared(t testing.TB) Cluster {
	t.Helper()
	c := connect(t, sharedAddrs(t))
	t.Cleanup(func() { c.deleteOwnTopics(t) })
	return c
}

func sharedAddrs(t testing.TB) []string {
	t.Helper()
	if list := os.Getenv(sharedVariable); list != "" {
		addrs := strings.Split(list, ",")
		if len(addrs) != nodeCount {
			t.Fatalf("%s is %q; it must list the addresses of nodes 1, 2 and 3, in that order", sharedVariable, list)
		}
		return addrs
	}
	shared.Lock()
	defer shared.Unlock()
	if !shared.tried {
		shared.tried = true
		shared.cluster.start(t, true)
		shared.cluster.connect(t)
		shared.ready = true
	}
	if !shared.ready {
		t.Fatal("Kafka's containers did not start; an earlier test says why")
	}
	return shared.cluster.addrs
}
