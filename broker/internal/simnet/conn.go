package simnet

import "net"

type listener struct {
	host     *Host
	incoming chan net.Conn
	closed   chan struct{}
}

func (l *listener) Addr() net.Addr { return l.host.socket.Addr() }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.incoming:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.host.listener == l {
		l.host.listener = nil
		close(l.closed)
		n.closeWhere(func(c *conn) bool { return c.host == l.host })
	}
	return nil
}

// conn is one end of a connection. The end that dialled knows its peer, and
// does the dropping for both directions.
type conn struct {
	net.Conn
	host, peer *Host
	lostBytes  bool
}

func (c *conn) drops() bool {
	if c.peer == nil {
		return false
	}
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	c.lostBytes = c.lostBytes || c.host.cutFrom(c.peer)
	return c.lostBytes
}

func (c *conn) Write(p []byte) (int, error) {
	if c.drops() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if !c.drops() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *conn) Close() error {
	c.host.network.mu.Lock()
	delete(c.host.network.conns, c)
	c.host.network.mu.Unlock()
	return c.Conn.Close()
}
