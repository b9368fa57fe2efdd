package broker_test

import (
	"testing"
	"time"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/tlstest"
)

func TestTheClustersOwnDialerNeedsNoPasswordOrCertificate(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	own := authority.Issue(t, time.Hour)
	config, err := broker.LoadTLS(own.CertFile, own.KeyFile, authority.CertFile)
	if err != nil {
		t.Fatal(err)
	}
	g := startGuarded(t, 1, broker.Security{TLS: config, Users: map[string]string{"billing": "sesame"}})
	conn, err := g.Dialer().DialLeader(g.ctx, "tcp", g.Addrs()[0], "orders", 0)
	g.must(err)
	defer func() { _ = conn.Close() }()
	g.store(g.Dialer(), 100)
	if end, err := conn.ReadLastOffset(); end != 1 || err != nil {
		t.Errorf("the log ends at %d, %v", end, err)
	}
}
