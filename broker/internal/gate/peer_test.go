package gate

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/tlstest"
)

const secret = "what the nodes alone know"

// accept handles one connection to a new port, and then closes it.
func accept(t *testing.T, handle func(net.Conn)) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		if socket, err := listener.Accept(); err == nil {
			handle(socket)
			_ = socket.Close()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

// listen admits one visitor, and tells what Admit said. It echoes five bytes.
func listen(t *testing.T, d *Door) (addr string, verdict <-chan error) {
	t.Helper()
	said := make(chan error, 1)
	return accept(t, func(socket net.Conn) {
		v, err := d.Admit(socket)
		if said <- err; err == nil {
			_, _ = io.CopyN(v.Out, v.In, 5)
		}
	}), said
}

func echo(conn net.Conn) error {
	if _, err := conn.Write([]byte("hello")); err != nil {
		return err
	}
	got, err := io.ReadAll(io.LimitReader(conn, 5))
	if err == nil && string(got) != "hello" {
		err = fmt.Errorf("the echo is %q", got)
	}
	return err
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func TestPeers(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	expired := ca.Issue(t, -time.Hour)
	mutual, err := LoadTLS(expired.CertFile, expired.KeyFile, ca.CertFile)
	must(t, err)
	door := func(id int32, c Config, cluster string) *Door {
		return newGate(t, c).Door(id, func() string { return cluster })
	}
	same, locked := Config{ClusterSecret: secret}, Config{ClusterSecret: secret, TLS: mutual, Users: app}
	for name, tc := range map[string]struct {
		dialler, listener *Door
		sealed            bool
		problem           string
	}{
		"on loopback":         {door(1, same, "a"), door(2, same, "a"), false, ""},
		"before the first id": {door(1, same, ""), door(2, same, "a"), false, ""},
		"whatever the TLS":    {door(1, locked, ""), door(2, locked, ""), true, ""},
		"TLS at one end":      {door(1, same, ""), door(2, locked, ""), true, ""},
		"another secret":      {door(1, Config{ClusterSecret: secret + "!"}, ""), door(2, same, ""), false, ErrWrongSecret.Error()},
		"secrets of own make": {door(1, Config{}, ""), door(2, Config{}, ""), false, ErrWrongSecret.Error()},
		"another cluster":     {door(1, same, "a"), door(2, same, "b"), false, ErrOtherCluster.Error()},
		"another node":        {door(1, same, ""), door(3, same, ""), false, "reached node 3"},
		"sent back to itself": {door(1, same, ""), door(1, same, ""), false, "reached node 1"},
	} {
		addr, verdict := listen(t, tc.listener)
		conn, err := tc.dialler.ToPeer(2, nil)(t.Context(), "tcp", addr)
		for _, err := range []error{err, <-verdict} {
			if (err == nil) != (tc.problem == "") || !strings.Contains(fmt.Sprint(err), tc.problem) {
				t.Errorf("%s: got %v, want %q", name, err, tc.problem)
			}
		}
		if err == nil {
			if _, sealed := conn.(*tls.Conn); sealed != tc.sealed {
				t.Errorf("%s: sealed is %v", name, sealed)
			}
			must(t, errors.Join(echo(conn), conn.Close()))
		}
	}
}

func TestARelayLearnsNothingThatItCanUse(t *testing.T) {
	g := newGate(t, Config{ClusterSecret: secret})
	target, _ := listen(t, g.Door(2, nil))
	onward, heard := dial(t, target), make(chan []byte, 1)
	relay := accept(t, func(socket net.Conn) {
		go func() { _, _ = io.Copy(socket, onward) }()
		var sent bytes.Buffer
		_, _ = io.Copy(onward, io.TeeReader(socket, &sent))
		heard <- sent.Bytes()
	})
	conn, err := g.Door(1, nil).ToPeer(2, nil)(t.Context(), "tcp", relay)
	must(t, err)
	must(t, echo(conn))
	_ = conn.Close()
	sent := <-heard
	if bytes.Contains(sent, []byte("hello")) || bytes.Contains(sent, []byte(secret)) {
		t.Error("the relay can read the traffic")
	}

	again, verdict := listen(t, g.Door(2, nil))
	_, err = dial(t, again).Write(sent)
	if must(t, err); !errors.Is(<-verdict, ErrWrongSecret) {
		t.Error("a replay passed")
	}
}

func TestARelayCannotTakeOverAfterTheProofs(t *testing.T) {
	g := newGate(t, Config{ClusterSecret: secret})
	target, verdict := listen(t, g.Door(2, nil))
	onward := dial(t, target)
	relay := accept(t, func(socket net.Conn) {
		for _, size := range []int{binary.Size(greeting{}), sha256.Size} {
			_, _ = io.CopyN(onward, socket, int64(size))
			_, _ = io.CopyN(socket, onward, int64(size))
		}
		ownKey := make([]byte, sha256.Size)
		_, _ = seal(socket, ownKey, false)
		// It need not check the listener, only get past it.
		_ = tls.Client(onward, &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{tlstest.NewAuthority(t).Certificate}}).Handshake()
	})
	_, err := g.Door(1, nil).ToPeer(2, nil)(t.Context(), "tcp", relay)
	for _, err := range []error{err, <-verdict} {
		if !strings.Contains(fmt.Sprint(err), "took over") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMirrorIsNoPeer(t *testing.T) {
	mirror := accept(t, func(socket net.Conn) { _, _ = io.Copy(socket, socket) })
	if _, err := newGate(t, Config{}).Door(Host, nil).ToPeer(Host, nil)(t.Context(), "tcp", mirror); !errors.Is(err, ErrWrongSecret) {
		t.Fatalf("got %v", err)
	}
}

// scripted is a socket whose other end says fixed bytes.
type scripted struct {
	net.Conn
	says io.Reader
}

func (s scripted) Read(p []byte) (int, error) { return s.says.Read(p) }
func (scripted) Write(p []byte) (int, error)  { return len(p), nil }

func FuzzHandshake(f *testing.F) {
	d := newGate(f, Config{}).Door(1, nil)
	pipe, _ := net.Pipe()
	f.Add(append([]byte(peerMagic), make([]byte, 200)...))
	f.Fuzz(func(t *testing.T, says []byte) {
		if v, err := d.Admit(scripted{pipe, bytes.NewReader(says)}); err == nil && v.Peer {
			t.Fatal("admitted as a peer")
		}
		if _, err := d.callPeer(scripted{pipe, bytes.NewReader(says)}, 2); err == nil {
			t.Fatal("taken for a peer")
		}
	})
}
