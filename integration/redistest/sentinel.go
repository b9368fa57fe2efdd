package redistest

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
)

const masterName = "onceward"

// Sentinel is a master, its replica, and a sentinel that promotes the replica once
// the master has been silent for 2 s.
type Sentinel struct {
	Master, Replica *Server
	sentinel        *Server
}

// NewSentinel starts the three servers, and returns once a failover could succeed.
func NewSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Master: Private(t)}
	s.Replica = s.Master.Replica(t, s.Master.Addr())
	host, port := split(t, s.Master.Addr())
	s.sentinel = start(t, "sentinel", s.Master.password, fmt.Sprintf(`
sentinel monitor %[1]s %s %s 1
sentinel auth-pass %[1]s %[4]s
sentinel down-after-milliseconds %[1]s 2000
sentinel failover-timeout %[1]s 5000
`, masterName, host, port, s.Master.password), nil)
	await(t, s.sentinel, "master-link-status:ok", "sentinel", "replicas", masterName)
	return s
}

// Client returns a client that follows the master. It is closed when the test ends.
func (s *Sentinel) Client(t testing.TB) *redis.Client {
	t.Helper()
	return keep(t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: masterName, SentinelAddrs: []string{s.sentinel.Addr()},
		Password: s.Master.password, SentinelPassword: s.Master.password,
	}))
}

// URL names the sentinel and its master, as redis.ParseFailoverURL takes them.
func (s *Sentinel) URL() string {
	return fmt.Sprintf("redis://:%[1]s@%s?master_name=%s&password=%[1]s", s.Master.password, s.sentinel.Addr(), masterName)
}

// AwaitPromotion returns once the sentinel names the replica as the master.
func (s *Sentinel) AwaitPromotion(t testing.TB) {
	t.Helper()
	_, port := split(t, s.Replica.Addr())
	await(t, s.sentinel, port, "sentinel", "get-master-addr-by-name", masterName)
}
