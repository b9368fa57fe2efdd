package memnet

import (
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// link is a connection. Network.mu guards it and its ends.
type link struct {
	dialler, accepter *conn
	number            int
}

func newLink(from, to *Host) *link {
	from.network.made++
	l := &link{number: from.network.made}
	l.dialler = &conn{host: from, link: l, wake: make(chan struct{}, 1)}
	l.accepter = &conn{host: to, link: l, wake: make(chan struct{}, 1), peer: l.dialler}
	l.dialler.peer = l.accepter
	return l
}

// packet has no bytes if it ends the stream.
type packet struct {
	bytes   []byte
	arrival time.Time
}

// conn is one end of a link, with what is on its way there. One goroutine at a time reads it.
type conn struct {
	host *Host
	link *link
	peer *conn

	queue []packet
	// holds counts the faults that keep the queue from arriving, and delay sums those that slow it.
	holds int
	delay time.Duration

	closed, hungUp, reset bool
	deadline              time.Time

	// A reader sleeps until wake has a value, or until alarm if that is set.
	wake  chan struct{}
	alarm time.Time
	timer *time.Timer
}

func (c *conn) rouse() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// rouseBy has the reader look again no later than at the given time.
func (c *conn) rouseBy(at time.Time) {
	if at.IsZero() || !c.alarm.IsZero() && !at.Before(c.alarm) {
		return
	}
	if c.alarm = at; c.timer == nil {
		c.timer = time.NewTimer(time.Until(at))
		c.rouse() // for a reader that does not know of the timer
	} else {
		c.timer.Reset(time.Until(at))
	}
}

func (c *conn) Read(p []byte) (int, error) {
	mu := &c.host.network.mu
	for {
		mu.Lock()
		n, err := c.take(p)
		var rings <-chan time.Time
		if c.timer != nil {
			rings = c.timer.C
		}
		mu.Unlock()
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		select {
		case <-c.wake:
		case <-rings:
		}
	}
}

func (c *conn) take(p []byte) (int, error) {
	now := time.Now()
	if !c.alarm.After(now) {
		c.alarm = time.Time{}
	}
	switch {
	case c.closed:
		return 0, net.ErrClosed
	case c.reset:
		return 0, syscall.ECONNRESET
	case !c.deadline.IsZero() && !now.Before(c.deadline):
		return 0, os.ErrDeadlineExceeded
	case len(c.queue) == 0 || c.holds > 0:
	case c.queue[0].arrival.After(now):
		c.rouseBy(c.queue[0].arrival)
	case c.queue[0].bytes == nil:
		return 0, io.EOF
	default:
		n := copy(p, c.queue[0].bytes)
		if c.queue[0].bytes = c.queue[0].bytes[n:]; len(c.queue[0].bytes) == 0 {
			c.queue = slices.Delete(c.queue, 0, 1)
		}
		return n, nil
	}
	c.rouseBy(c.deadline)
	return 0, nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	switch {
	case c.closed:
		return 0, net.ErrClosed
	case c.reset:
		return 0, syscall.ECONNRESET
	case len(p) > 0:
		c.peer.post(slices.Clone(p))
	}
	return len(p), nil
}

func (c *conn) post(bytes []byte) {
	n := c.host.network
	if c.closed || c.reset {
		return
	}
	arrival := time.Now().Add(c.delay + n.latency + time.Duration(n.random.Int64N(int64(n.latency)+1)))
	if c.queue = append(c.queue, packet{bytes, arrival}); len(c.queue) == 1 {
		c.rouseBy(arrival)
	}
}

func (c *conn) Close() error {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	c.close()
	return nil
}

// close tells the peer, unless the machine has no power to.
func (c *conn) close() {
	c.closed, c.queue = true, nil
	if c.rouse(); c.timer != nil {
		c.timer.Stop()
	}
	if !c.host.silent && !c.hungUp {
		c.hungUp = true
		c.peer.post(nil)
	}
	if n := c.host.network; c.peer.closed {
		n.links = slices.DeleteFunc(n.links, func(l *link) bool { return l == c.link })
	}
}

func (c *conn) abort() {
	c.reset, c.queue = true, nil
	c.rouse()
}

func (c *conn) SetReadDeadline(at time.Time) error {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.deadline = at
	c.rouseBy(at)
	return nil
}

func (c *conn) SetDeadline(at time.Time) error { return c.SetReadDeadline(at) }
func (*conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) RemoteAddr() net.Addr           { return c.peer.LocalAddr() }

// LocalAddr is unique, and on loopback so that the two ends need no TLS.
func (c *conn) LocalAddr() net.Addr {
	n, port := c.link.number, 1
	if c == c.link.accepter {
		port = 2
	}
	return &net.TCPAddr{IP: net.IPv4(127, byte(n>>16), byte(n>>8), byte(n)), Port: port}
}
