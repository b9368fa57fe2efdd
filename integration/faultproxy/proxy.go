// Package faultproxy is a TCP proxy on loopback that cuts and delays traffic on
// a test's command. It knows no protocol: a fault is set off by bytes that a
// client sends, so the link must not be encrypted or compressed.
package faultproxy

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// MaxPattern is the most bytes in a pattern.
const MaxPattern = 256

// Action is what a Fault does to the request that sets it off.
type Action int

const (
	// CutBefore closes the link, and the server never sees the request.
	CutBefore Action = iota
	// CutAfter closes the link when the server answers. The client never sees that.
	CutAfter
	// Hold keeps the request back until Release.
	Hold
	// CutAndHold closes the client's side at once, and gives the server the request at Release.
	CutAndHold
)

// Fault happens at most once.
type Fault struct {
	pattern  []byte
	action   Action
	happened chan struct{}
	released chan struct{}
}

// Happened is closed once the fault has struck.
func (f *Fault) Happened() <-chan struct{} { return f.happened }

// Release lets a held request go on. Call it once.
func (f *Fault) Release() { close(f.released) }

// Proxy forwards connections to one server.
type Proxy struct {
	t        testing.TB
	listener net.Listener
	target   string
	delay    atomic.Int64
	tasks    sync.WaitGroup

	mu    sync.Mutex
	armed []*Fault
	// up ends, and every link with it, at Down.
	up   context.Context
	down context.CancelFunc
}

// New starts a proxy to target that lasts for the test. The test fails if a
// fault that it armed never happened.
func New(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("fault proxy: %v", err)
	}
	p := &Proxy{t: t, listener: listener, target: target}
	p.Up()
	p.tasks.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Down()
		p.tasks.Wait()
	})
	return p
}

// Addr is where clients connect.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Arm sets a fault for the next time that any client sends pattern.
func (p *Proxy) Arm(pattern string, action Action) *Fault {
	if pattern == "" || len(pattern) > MaxPattern {
		p.t.Errorf("fault proxy: a pattern has 1 to %d bytes, not %d", MaxPattern, len(pattern))
	}
	f := &Fault{[]byte(pattern), action, make(chan struct{}), make(chan struct{})}
	p.t.Cleanup(func() {
		select {
		case <-f.happened:
		default:
			p.t.Errorf("fault proxy: the fault at %q never happened", pattern)
		}
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = append(p.armed, f)
	return f
}

// SetDelay makes each piece of data from a client wait for d, as on a longer link.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// Down cuts every link, and each new one until Up. Nothing that is sent after it
// has returned gets through.
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down()
}

// Up lets clients through again.
func (p *Proxy) Up() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.up == nil || p.up.Err() != nil {
		p.up, p.down = context.WithCancel(context.Background())
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		up := p.up
		p.mu.Unlock()
		p.tasks.Go(func() { p.serve(up, client) })
	}
}

// take disarms and returns the first fault whose pattern ends within the last
// fresh bytes of seen. A link that is about to be cut takes no second fault,
// which would never strike.
func (p *Proxy) take(l *link, seen []byte, fresh int) *Fault {
	if l.onReply.Load() != nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, f := range p.armed {
		if bytes.Contains(seen[max(0, len(seen)-fresh-len(f.pattern)+1):], f.pattern) {
			p.armed = slices.Delete(p.armed, i, i+1)
			return f
		}
	}
	return nil
}
