// Package simnet is the network of a cluster under test. It runs over real
// sockets, and can make a node vanish or cut it off from its peers. It serves
// brokertest; memnet serves the tests that run in simulated time.
package simnet

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
)

// Network is safe for concurrent use.
type Network struct {
	accepting sync.WaitGroup

	mu     sync.Mutex
	hosts  map[string]*Host
	conns  map[*conn]struct{}
	healed chan struct{}
}

// Host is one node's place on the network. It keeps its port while the node is
// down, so that nothing else can take it.
type Host struct {
	network  *Network
	socket   net.Listener
	listener *listener // nil while the node is down
	blocked  Direction
}

// New returns a network without hosts.
func New() *Network {
	return &Network{hosts: map[string]*Host{}, conns: map[*conn]struct{}{}, healed: make(chan struct{})}
}

// Add takes over a TCP socket as a host whose node is down.
func (n *Network) Add(socket net.Listener) *Host {
	h := &Host{network: n, socket: socket}
	n.mu.Lock()
	defer n.mu.Unlock()
	addr := *socket.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() { // where the nodes of one process dial it
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	n.hosts[addr.String()] = h
	n.accepting.Go(h.accept)
	return h
}

// Heal ends all isolation. Connections that lost bytes to it are closed.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, h := range n.hosts {
		h.blocked = 0
	}
	n.closeWhere(func(c *conn) bool { return c.lostBytes })
	close(n.healed)
	n.healed = make(chan struct{})
}

// Close releases the ports.
func (n *Network) Close() {
	n.mu.Lock()
	for _, h := range n.hosts {
		_ = h.socket.Close()
	}
	n.mu.Unlock()
	n.accepting.Wait()
}

func (n *Network) closeWhere(match func(*conn) bool) {
	for c := range n.conns {
		if match(c) {
			delete(n.conns, c)
			_ = c.Conn.Close()
		}
	}
}

// Up returns the listener for a new run of the node. Closing it takes the host
// down: its connections end, and it neither makes nor takes new ones.
func (h *Host) Up() net.Listener {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.listener = &listener{host: h, incoming: make(chan net.Conn), closed: make(chan struct{})}
	return h.listener
}

// Direction tells connections apart by who made them.
type Direction int

// The directions, which can be combined.
const (
	Inbound Direction = 1 << iota
	Outbound
)

// Isolate silently drops all that passes on the host's connections with its peers, in the given direction.
func (h *Host) Isolate(d Direction) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.blocked |= d
}

func (h *Host) cutFrom(peer *Host) bool { return h.blocked&Outbound != 0 || peer.blocked&Inbound != 0 }

// Dial connects to another host of the network.
func (h *Host) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	n := h.network
	for {
		n.mu.Lock()
		peer, healed := n.hosts[addr], n.healed
		cut := peer != nil && h.cutFrom(peer)
		up := peer != nil && peer.listener != nil
		n.mu.Unlock()
		if !cut {
			if !up {
				return nil, fmt.Errorf("dial %s: %w", addr, syscall.ECONNREFUSED)
			}
			socket, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			if c, _ := h.adopt(socket, peer); c != nil {
				return c, nil
			}
			return nil, net.ErrClosed
		}
		select {
		case <-healed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// adopt tracks socket, or closes it and returns nil if the host is down.
func (h *Host) adopt(socket net.Conn, peer *Host) (*conn, *listener) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if h.listener == nil {
		_ = socket.Close()
		return nil, nil
	}
	c := &conn{Conn: socket, host: h, peer: peer}
	h.network.conns[c] = struct{}{}
	return c, h.listener
}

func (h *Host) accept() {
	for {
		socket, err := h.socket.Accept()
		if err != nil {
			return
		}
		if c, l := h.adopt(socket, nil); c != nil {
			select {
			case l.incoming <- c:
			case <-l.closed:
			}
		}
	}
}
