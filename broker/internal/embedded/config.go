package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/internal/wire"
)

const (
	maxNodes   = 9
	minTimeout = 100 * time.Millisecond
	// maxHost is the longest name that DNS allows.
	maxHost = 253
)

// Settings has the fields of broker.Config, which documents them. They are repeated
// because broker imports this package, and the conversion compiles only while they agree.
type Settings[Security ~gate.Fields] struct {
	Dir                    string
	Nodes                  int
	NodeID                 int
	Peers                  []string
	Listen                 []string
	Advertise              []string
	NoSync                 bool
	SegmentBytes           int64
	SessionTimeout         time.Duration
	ReplicaLagTime         time.Duration
	PreferredLeaderDelay   time.Duration
	GroupMinSessionTimeout time.Duration
	GroupInitialDelay      time.Duration
	Security               Security
	Logger                 *slog.Logger
}

// Config describes the nodes of one process.
type Config Settings[gate.Config]

// ConfigOf finishes the conversion of a broker.Config, as Go does not convert the
// struct within a struct. Its literal has no keys, so that no field can be left out.
func ConfigOf[Security ~gate.Fields](s Settings[Security]) Config {
	return Config{
		s.Dir, s.Nodes, s.NodeID, s.Peers, s.Listen, s.Advertise, s.NoSync, s.SegmentBytes,
		s.SessionTimeout, s.ReplicaLagTime, s.PreferredLeaderDelay, s.GroupMinSessionTimeout, s.GroupInitialDelay, gate.Config(s.Security), s.Logger,
	}
}

// problems gathers what is wrong with a Config.
type problems []error

func (p *problems) check(ok bool, problem string) {
	if !ok {
		*p = append(*p, errors.New("broker.Config."+problem))
	}
}

func (p problems) err() error { return errors.Join(p...) }

// fill sets the defaults, and returns every problem but those of Dir and of binding.
func (c *Config) fill() (p problems) {
	if c.NodeID == 0 {
		c.Nodes = cmp.Or(c.Nodes, len(c.Listen), len(c.Advertise), 3)
		p.check(len(c.Peers) == 0, "Peers is set without NodeID: say which of them runs here")
	} else {
		c.Nodes = cmp.Or(c.Nodes, len(c.Peers))
		p.check(len(c.Peers) == c.Nodes && c.Nodes > 0, fmt.Sprintf("Peers has %d addresses, and needs one for every node, this one included", len(c.Peers)))
		p.check(c.NodeID >= 1 && c.NodeID <= len(c.Peers), fmt.Sprintf("NodeID is %d, and Peers has no such node", c.NodeID))
		if len(p) == 0 && len(c.Listen) == 0 {
			c.Listen = []string{c.Peers[c.NodeID-1]}
		}
		if len(p) == 0 && len(c.Advertise) == 0 {
			c.Advertise = []string{c.Peers[c.NodeID-1]}
		}
	}
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 3*time.Second)
	c.ReplicaLagTime = cmp.Or(c.ReplicaLagTime, 10*time.Second)
	c.PreferredLeaderDelay = cmp.Or(c.PreferredLeaderDelay, 5*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	local := c.Nodes
	if c.NodeID != 0 {
		local = 1
	}
	p.check(c.Nodes >= 1 && c.Nodes <= maxNodes, fmt.Sprintf("Nodes is %d, and must be from 1 to %d", c.Nodes, maxNodes))
	p.check(len(c.Listen) == 0 || len(c.Listen) == local, fmt.Sprintf("Listen has %d addresses for %d nodes in this process", len(c.Listen), local))
	p.check(len(c.Advertise) == 0 || len(c.Advertise) == local, fmt.Sprintf("Advertise has %d addresses for %d nodes in this process", len(c.Advertise), local))
	p.check(c.SegmentBytes == 0 || c.SegmentBytes >= controller.MinSegmentBytes, fmt.Sprintf("SegmentBytes is %d, and must be at least %d", c.SegmentBytes, controller.MinSegmentBytes))
	p.check(c.SessionTimeout >= minTimeout, fmt.Sprintf("SessionTimeout is %v, and must be at least %v", c.SessionTimeout, minTimeout))
	p.check(c.ReplicaLagTime >= minTimeout, fmt.Sprintf("ReplicaLagTime is %v, and must be at least %v", c.ReplicaLagTime, minTimeout))
	p.check(c.PreferredLeaderDelay < 0 || c.PreferredLeaderDelay >= minTimeout,
		fmt.Sprintf("PreferredLeaderDelay is %v, and must be at least %v, or negative for never", c.PreferredLeaderDelay, minTimeout))
	p.check(c.GroupMinSessionTimeout >= 0 && c.GroupMinSessionTimeout <= group.MaxSessionTimeout,
		fmt.Sprintf("GroupMinSessionTimeout is %v, and must be from 0 to %v", c.GroupMinSessionTimeout, group.MaxSessionTimeout))
	p.check(c.GroupInitialDelay >= 0, fmt.Sprintf("GroupInitialDelay is %v, and cannot be negative", c.GroupInitialDelay))
	p.checkReachable("Peers", c.Peers)
	p.checkReachable("Advertise", c.Advertise)
	if len(p) == 0 && len(c.Listen) == 0 {
		c.Listen = slices.Repeat([]string{"127.0.0.1:0"}, local)
	}
	return p
}

func (p *problems) checkReachable(field string, addrs []string) {
	for i, addr := range addrs {
		host, port, err := wire.SplitAddr(addr)
		p.check(err == nil && port != 0 && host != "" && len(host) <= maxHost && !wildcard(host),
			fmt.Sprintf("%s[%d] is %q, and must be a host and port that others can connect to, such as 127.0.0.1:9092 or [::1]:9092", field, i, addr))
		p.check(!slices.Contains(addrs[:i], addr), fmt.Sprintf("%s has %q twice, and each node needs an address of its own", field, addr))
	}
}

// openGate checks Security for nodes that bind the given addresses.
func (c *Config) openGate(p *problems, binds []netip.AddrPort) *gate.Gate {
	g, err := gate.New(c.Security, gate.Placement{Listen: binds, Apart: c.NodeID != 0 && c.Nodes > 1})
	if err != nil {
		*p = append(*p, err)
	}
	return g
}

// ids lists the nodes that run in this process.
func (c *Config) ids() []int32 {
	if c.NodeID != 0 {
		return []int32{int32(c.NodeID)}
	}
	ids := make([]int32, c.Nodes)
	for i := range ids {
		ids[i] = int32(i + 1)
	}
	return ids
}
