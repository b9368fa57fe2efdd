package kafkatest

import (
	"os"
	"sync"
	"testing"

	"github.com/onceward/onceward/integration/internal/must"
)

// quickFailover replaces a killed leader after 3 s, not 9.
const quickFailover = "broker.session.timeout.ms=3000"

// private is lent to one test at a time, since a start takes many seconds.
var private struct {
	turn    sync.Mutex
	cluster kafkaCluster
	// sound is set if the cluster was healed after its last test.
	sound bool
}

// Private waits until the test binary's own Kafka cluster is free, and lends
// it until the test ends. Its nodes are processes if ONCEWARD_KAFKA is set, and
// else containers. It needs Main.
func Private(t testing.TB) Killable {
	t.Helper()
	private.turn.Lock()
	t.Cleanup(private.turn.Unlock)
	if !private.sound {
		must.Succeed(t, private.cluster.stop())
		private.cluster.start(t, os.Getenv(sharedVariable) == "", quickFailover)
	}
	private.sound = false
	k := private.cluster.connect(t)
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
