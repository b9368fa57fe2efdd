package simnet

import (
	"net"
	"testing"
)

// everywhere is a socket on loopback that claims to be bound to all interfaces.
type everywhere struct{ net.Listener }

func (e everywhere) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv6unspecified, Port: e.Listener.Addr().(*net.TCPAddr).Port}
}

func TestHostOnAllInterfacesIsReachedOnLoopback(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := New()
	defer n.Close()
	h := n.Add(everywhere{socket})
	run := h.Up()
	defer func() { _ = run.Close() }() // and its connections with it
	if _, err := h.Dial(t.Context(), "tcp", socket.Addr().String()); err != nil {
		t.Error(err)
	}
}
