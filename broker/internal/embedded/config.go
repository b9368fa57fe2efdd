package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
)

const (
	maxNodes   = 9
	minTimeout = 100 * time.Millisecond
)

// Config has the fields of broker.Config, which documents them.
type Config struct {
	Dir            string
	Nodes          int
	Listen         []string
	NoSync         bool
	SegmentBytes   int64
	SessionTimeout time.Duration
	ReplicaLagTime time.Duration
	Logger         *slog.Logger
}

// fill sets the defaults, and returns each node's address or every problem.
func (c *Config) fill() ([]netip.AddrPort, error) {
	c.Nodes = cmp.Or(c.Nodes, len(c.Listen), 3)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 3*time.Second)
	c.ReplicaLagTime = cmp.Or(c.ReplicaLagTime, 10*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	var problems []error
	check := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, errors.New("broker.Config."+problem))
		}
	}
	check(c.Dir != "", "Dir is empty: name the folder for the broker's data")
	check(c.Nodes >= 1 && c.Nodes <= maxNodes, fmt.Sprintf("Nodes is %d, and must be from 1 to %d", c.Nodes, maxNodes))
	check(len(c.Listen) == 0 || len(c.Listen) == c.Nodes, fmt.Sprintf("Listen has %d addresses for %d nodes", len(c.Listen), c.Nodes))
	check(c.SegmentBytes == 0 || c.SegmentBytes >= controller.MinSegmentBytes, fmt.Sprintf("SegmentBytes is %d, and must be at least %d", c.SegmentBytes, controller.MinSegmentBytes))
	check(c.SessionTimeout >= minTimeout, fmt.Sprintf("SessionTimeout is %v, and must be at least %v", c.SessionTimeout, minTimeout))
	check(c.ReplicaLagTime >= minTimeout, fmt.Sprintf("ReplicaLagTime is %v, and must be at least %v", c.ReplicaLagTime, minTimeout))

	var addrs []netip.AddrPort
	for i, text := range c.Listen {
		if port, ok := strings.CutPrefix(strings.TrimPrefix(text, "localhost"), ":"); ok {
			text = "127.0.0.1:" + port
		}
		addr, err := netip.ParseAddrPort(text)
		check(err == nil && addr.Addr().IsLoopback(),
			fmt.Sprintf("Listen[%d] is %q, and must be a loopback address and port such as 127.0.0.1:9092, as the broker has no authentication", i, c.Listen[i]))
		addrs = append(addrs, addr)
	}
	for len(problems) == 0 && len(addrs) < c.Nodes {
		addrs = append(addrs, netip.MustParseAddrPort("127.0.0.1:0"))
	}
	return addrs, errors.Join(problems...)
}
