package main

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const slowDelay = 150 * time.Millisecond

// condition is how a cable treats its traffic.
type condition int

const (
	whole condition = iota
	// cut closes every connection, and each new one.
	cut
	// silent holds all traffic back, to deliver it late, even if its sender has given up.
	silent
	// deaf delivers requests, and drops each connection at its next reply.
	deaf
	// slow delays all traffic.
	slow
)

// cable is a TCP proxy by which one process reaches one server. Call plug and
// unplug from one goroutine at a time.
type cable struct {
	addr, network, target string
	// struck counts the connections and writes that a condition has met.
	struck atomic.Int64

	disconnect context.CancelFunc
	listener   net.Listener
	tasks      sync.WaitGroup

	mu        sync.Mutex
	condition condition
	changed   chan struct{}
	conns     map[net.Conn]bool
}

func newCable(addr, network, target string) *cable {
	return &cable{addr: addr, network: network, target: target, changed: make(chan struct{}), conns: map[net.Conn]bool{}}
}

func (c *cable) plug() error {
	listener, err := net.Listen("tcp", c.addr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.listener, c.disconnect = listener, cancel
	c.tasks.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			c.tasks.Go(func() { c.serve(ctx, client) })
		}
	})
	return nil
}

// unplug ends all connections and refuses new ones, as the port of a dead server does.
func (c *cable) unplug() {
	if c.listener != nil {
		_ = c.listener.Close()
		c.disconnect()
		c.tasks.Wait()
		c.listener = nil
	}
}

func (c *cable) set(to condition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.condition = to
	close(c.changed)
	c.changed = make(chan struct{})
	if to == cut {
		for conn := range c.conns {
			c.struck.Add(1)
			_ = conn.Close()
		}
	}
}

func (c *cable) track(conn net.Conn) (forget func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conns[conn] = true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.conns, conn)
	}
}

// pass waits as the condition demands, and reports whether the connection goes on.
func (c *cable) pass(ctx context.Context, reply bool) bool {
	for {
		c.mu.Lock()
		now, changed := c.condition, c.changed
		c.mu.Unlock()
		if now == whole || now == deaf && !reply {
			return true
		}
		c.struck.Add(1)
		switch now {
		case slow:
			return pause(ctx, slowDelay)
		case cut, deaf:
			return false
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (c *cable) serve(ctx context.Context, client net.Conn) {
	defer c.track(client)()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	if !c.pass(ctx, false) {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, c.network, c.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	c.tasks.Go(func() {
		defer hangUp()
		c.forward(ctx, client, server, true)
	})
	c.forward(ctx, server, client, false)
}

func (c *cable) forward(ctx context.Context, to, from net.Conn, reply bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !c.pass(ctx, reply) || err != nil { // a silent cable hides the close as well
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
