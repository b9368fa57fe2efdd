// Package memnet is a network in memory, for use under testing/synctest. Like
// TCP it keeps each connection's bytes whole and in order, and a fault can only
// delay them or end the connection. A write never blocks.
package memnet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// backlog is how many connections may wait for Accept.
const backlog = 128

// Network is safe for concurrent use.
type Network struct {
	latency time.Duration

	mu     sync.Mutex
	random *rand.Rand
	hosts  map[string]*Host
	links  []*link // oldest first
	made   int
	faults []*Fault
	// changed is closed when a dial that waits might now get an answer.
	changed chan struct{}
}

// New returns a network on which bytes travel for between latency and twice that.
func New(latency time.Duration, seed uint64) *Network {
	return &Network{latency: latency, random: rand.New(rand.NewPCG(seed, 0)), hosts: map[string]*Host{}, changed: make(chan struct{})}
}

func (n *Network) announce() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// Host is one run of a process, and its net.Listener.
type Host struct {
	network  *Network
	name     string
	incoming chan net.Conn
	down     chan struct{}
	// silent is set while the machine has no power, and so refuses nothing.
	silent bool
}

// Boot starts a process under a name, which is also its address. Peers learn
// now of the connections that they had with an earlier one.
func (n *Network) Boot(name string) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.hosts[name]; old != nil {
		old.silent = false
		old.end()
	}
	h := &Host{network: n, name: name, incoming: make(chan net.Conn, backlog), down: make(chan struct{})}
	n.hosts[name] = h
	n.announce()
	return h
}

func (h *Host) isDown() bool {
	select {
	case <-h.down:
		return true
	default:
		return false
	}
}

// Kill ends the process. What it has written still arrives, and then its connections end.
func (h *Host) Kill() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.end()
}

// Vanish ends the process with its machine. Peers hear nothing until the next Boot.
func (h *Host) Vanish() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.silent = true
	h.end()
}

func (h *Host) end() {
	if !h.isDown() {
		close(h.down)
	}
	for _, l := range slices.Clone(h.network.links) {
		for _, c := range []*conn{l.dialler, l.accepter} {
			if c.host == h {
				c.close()
			}
		}
	}
}

// Addr implements net.Listener.
func (h *Host) Addr() net.Addr { return address(h.name) }

// Accept implements net.Listener.
func (h *Host) Accept() (net.Conn, error) {
	select {
	case c := <-h.incoming:
		return c, nil
	case <-h.down:
		return nil, net.ErrClosed
	}
}

// Close is Kill.
func (h *Host) Close() error {
	h.Kill()
	return nil
}

// Dial connects to the host of that name. It waits while the way there is cut.
func (h *Host) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	for {
		c, changed, err := h.connect(addr)
		if changed == nil {
			return c, err
		}
		select {
		case <-changed:
		case <-h.down:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (h *Host) connect(addr string) (c net.Conn, retry <-chan struct{}, err error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	peer := n.hosts[addr]
	switch {
	case h.isDown():
		return nil, nil, net.ErrClosed
	case peer != nil && peer.silent, slices.ContainsFunc(n.faults, func(f *Fault) bool { return f.cuts(h.name, addr) }):
		return nil, n.changed, nil
	case peer == nil || peer.isDown() || len(peer.incoming) == backlog:
		return nil, nil, fmt.Errorf("dial %s: %w", addr, syscall.ECONNREFUSED)
	}
	l := newLink(h, peer)
	n.links = append(n.links, l)
	for _, f := range n.faults {
		if !f.OnlyOpen {
			f.catch(l)
		}
	}
	peer.incoming <- l.accepter
	return l.dialler, nil, nil
}

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }
