// Package gate decides who is at the other end of a connection: a node that
// knows the cluster's secret, or a client, with its certificate and password.
package gate

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// tlsHandshakeRecord is the first byte that a TLS client sends.
const tlsHandshakeRecord = 0x16

// Gate holds the secrets of the nodes in one process. It is safe for concurrent use.
type Gate struct {
	// Config has its defaults filled in, and its secrets taken out.
	Config
	secret []byte
	users  *users
}

// New checks c, and that it is strict enough for the addresses.
func New(c Config, at Placement) (*Gate, error) {
	if err := c.fill(at); err != nil {
		return nil, err
	}
	g := &Gate{Config: c, secret: []byte(c.ClusterSecret)}
	g.TLS, g.Users, g.ClusterSecret = c.TLS.Clone(), nil, ""
	if len(g.secret) == 0 {
		g.secret = []byte(rand.Text())
	}
	var err error
	g.users, err = newUsers(c.Users, c.Mechanisms)
	return g, err
}

// Door is one node's use of a Gate.
type Door struct {
	*Gate
	self      int32
	clusterID func() string
}

// Door returns that of a node. clusterID may be nil, and gives "" until the node knows.
// The door of Host is the program's, by which it reaches any node as a peer.
func (g *Gate) Door(self int32, clusterID func() string) *Door {
	if clusterID == nil {
		clusterID = func() string { return "" }
	}
	return &Door{g, self, clusterID}
}

// Visitor is a connection that has passed the door. A client may still have to log in.
type Visitor struct {
	// In and Out carry Kafka's frames. Deadlines and Close are for the socket beneath.
	In  io.Reader
	Out io.Writer
	// Peer is set for a node of this cluster, and for its host program.
	Peer bool
}

// Admit tells peers from clients by their first byte, and shakes hands. It sets
// the socket's deadline. Its error is io.EOF if the other end never spoke.
func (d *Door) Admit(socket net.Conn) (Visitor, error) {
	silence := d.LoginTimeout
	if d.TLS == nil && len(d.Mechanisms) == 0 {
		silence = d.IdleTimeout // some clients connect long before they have anything to ask
	}
	_ = socket.SetDeadline(time.Now().Add(silence)) // fails only on a closed socket, as the read then does
	first := make([]byte, 1)
	if _, err := io.ReadFull(socket, first); err != nil {
		return Visitor{}, io.EOF
	}
	_ = socket.SetDeadline(time.Now().Add(d.LoginTimeout))
	whole := &rewound{socket, io.MultiReader(bytes.NewReader(first), socket)}

	switch speaksTLS := first[0] == tlsHandshakeRecord; {
	case first[0] == peerMagic[0]:
		conn, err := d.greetPeer(whole)
		return Visitor{conn, conn, true}, err
	case speaksTLS && d.TLS == nil:
		_, _ = socket.Write([]byte("no TLS here")) // which a TLS client reports as not being TLS
		return Visitor{}, errors.New("the client uses TLS, and the broker has no certificate")
	case d.TLS == nil:
		return Visitor{In: whole, Out: socket}, nil
	case !speaksTLS:
		_, _ = socket.Write([]byte{0x15, 3, 3, 0, 2, 2, 80}) // a TLS alert, as from Kafka, which clients know to explain
		return Visitor{}, errors.New("the client does not use TLS")
	}
	conn := tls.Server(whole, d.TLS)
	if err := conn.HandshakeContext(context.Background()); err != nil {
		return Visitor{}, fmt.Errorf("TLS handshake: %w", err)
	}
	// GetConfigForClient can return a laxer Config than the one by which the listen rule was judged.
	if d.mutualTLS() && len(conn.ConnectionState().VerifiedChains) == 0 {
		return Visitor{}, errors.New("the client has no verified certificate")
	}
	return Visitor{In: conn, Out: conn}, nil
}

// rewound is a socket with its first byte put back.
type rewound struct {
	net.Conn
	in io.Reader
}

func (r *rewound) Read(p []byte) (int, error) { return r.in.Read(p) }
