package gate

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
)

// Nodes shake hands before any frame or TLS record:
//
//	dialler   greeting
//	listener  greeting
//	dialler   HMAC(secret, "dialler", both greetings)
//	listener  HMAC(secret, "listener", both greetings), or zeros if that was wrong
//
// Fresh nonces stop replays, and the labels reflection. The dialler goes first,
// so that a stranger who connects gets nothing to guess the secret against.
// Whoever relays the handshake holds two sockets, and the ends then see different
// routes. They go on in the clear only over one loopback socket, and otherwise
// under TLS with a key that the relay lacks.

// peerMagic can start neither a frame nor a TLS record. Its last byte is the version.
const peerMagic = "\xffOWP\x02"

// Host is the node id of the program that runs the nodes.
const Host = 0

// Why nodes refuse each other.
var (
	ErrWrongSecret  = errors.New("the nodes have different cluster secrets")
	ErrOtherCluster = errors.New("the nodes' folders belong to different clusters")
)

type digest = [sha256.Size]byte

type greeting struct {
	Magic    [len(peerMagic)]byte
	From, To int32
	Nonce    digest
	// Cluster is a digest of the cluster id, or zero while that is unknown.
	Cluster digest
	// Route is a digest of the socket's two addresses, or zero to demand TLS.
	Route digest
}

// meeting is what both ends have seen.
type meeting struct{ Dialler, Listener greeting }

// DialFunc is that of a kafka.Dialer.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// ToPeer returns a function that connects by dial, which may be nil, and proves
// to each end that the other is the node it should be.
func (d *Door) ToPeer(node int32, dial DialFunc) DialFunc {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		socket, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
		conn, err := d.callPeer(socket, node)
		if !stop() {
			return nil, ctx.Err()
		}
		if err != nil {
			_ = socket.Close()
			return nil, fmt.Errorf("greet node %d: %w", node, err)
		}
		return conn, nil
	}
}

func (d *Door) callPeer(socket net.Conn, node int32) (_ net.Conn, err error) {
	m := meeting{Dialler: d.greeting(node, socket.LocalAddr(), socket.RemoteAddr())}
	if err := binary.Write(socket, binary.BigEndian, &m.Dialler); err != nil {
		return nil, err
	}
	if m.Listener, err = readGreeting(socket); err != nil {
		return nil, err
	}
	if _, err := socket.Write(d.derive("dialler", &m)); err != nil {
		return nil, err
	}
	if err := d.readProof(socket, "listener", &m); err != nil {
		return nil, err
	}
	return d.settle(socket, &m, true)
}

func (d *Door) greetPeer(socket net.Conn) (_ net.Conn, err error) {
	var m meeting
	if m.Dialler, err = readGreeting(socket); err != nil {
		return nil, err
	}
	m.Listener = d.greeting(m.Dialler.From, socket.RemoteAddr(), socket.LocalAddr())
	if err := binary.Write(socket, binary.BigEndian, &m.Listener); err != nil {
		return nil, err
	}
	if err := d.readProof(socket, "dialler", &m); err != nil {
		_, _ = socket.Write(make([]byte, sha256.Size))
		return nil, err
	}
	if _, err := socket.Write(d.derive("listener", &m)); err != nil {
		return nil, err
	}
	return d.settle(socket, &m, false)
}

func (d *Door) greeting(to int32, dialler, listener net.Addr) greeting {
	g := greeting{Magic: [len(peerMagic)]byte([]byte(peerMagic)), From: d.self, To: to}
	_, _ = rand.Read(g.Nonce[:]) // which never fails
	if id := d.clusterID(); id != "" {
		g.Cluster = sha256.Sum256([]byte(id))
	}
	if d.TLS == nil && isLoopback(dialler) && isLoopback(listener) {
		g.Route = sha256.Sum256(fmt.Append(nil, dialler, listener))
	}
	return g
}

func isLoopback(addr net.Addr) bool {
	parsed, err := netip.ParseAddrPort(fmt.Sprint(addr))
	return err == nil && parsed.Addr().IsLoopback()
}

func readGreeting(r io.Reader) (g greeting, err error) {
	if err = binary.Read(r, binary.BigEndian, &g); err == nil && string(g.Magic[:]) != peerMagic {
		err = errors.New("the other end is no Onceward node of this version")
	}
	return g, err
}

func (g *Gate) derive(label string, m *meeting) []byte {
	mac := hmac.New(sha256.New, g.secret)
	mac.Write([]byte(label))
	_ = binary.Write(mac, binary.BigEndian, m) // a hash takes all
	return mac.Sum(nil)
}

func (g *Gate) readProof(r io.Reader, label string, m *meeting) error {
	var proof digest
	if _, err := io.ReadFull(r, proof[:]); err != nil {
		return err
	}
	if !hmac.Equal(proof[:], g.derive(label, m)) {
		return ErrWrongSecret
	}
	return nil
}

// settle acts on greetings that are known to be genuine. Both ends come to the same result.
func (g *Gate) settle(socket net.Conn, m *meeting, dialled bool) (net.Conn, error) {
	a, b := &m.Dialler, &m.Listener
	switch none := (digest{}); {
	case a.To != b.From && a.From != Host:
		return nil, fmt.Errorf("node %d called node %d and reached node %d: their lists of peers differ", a.From, a.To, b.From)
	case a.Cluster != b.Cluster && a.Cluster != none && b.Cluster != none:
		return nil, ErrOtherCluster
	case a.Route == b.Route && a.Route != none:
		return socket, nil
	}
	return seal(socket, g.derive("key", m), dialled)
}
