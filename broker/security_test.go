package broker_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/tlstest"
	"github.com/onceward/onceward/internal/wire"
)

var staff = map[string]string{"app": "sesame", "job": "barley"}

func TestSecurityRefusesAnOpenDoorBeyondLoopback(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	// No machine has this address, so that not even a broken rule could bind it.
	_, err := broker.Start(t.Context(), broker.Config{Dir: dir, Listen: []string{"192.0.2.1:9092"}})
	if !strings.Contains(fmt.Sprint(err), "AllowUnauthenticated") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("it made its folder first")
	}
}

func TestSecurityKeepsPeerRequestsFromEveryClient(t *testing.T) {
	t.Parallel()
	ca := tlstest.NewAuthority(t)
	own := ca.Issue(t, time.Hour)
	mutual, err := broker.LoadTLS(own.CertFile, own.KeyFile, ca.CertFile)
	if err != nil {
		t.Fatal(err)
	}
	// Even the nodes' own certificate makes nobody a peer.
	user := &kafka.Dialer{TLS: ca.Client(own), SASLMechanism: plain.Mechanism{Username: "app", Password: "sesame"}}
	for dialer, security := range map[*kafka.Dialer]broker.Security{nil: {}, user: {TLS: mutual, Users: staff}} {
		g := startGuarded(t, 3, security)
		g.store(dialer, 100)
		for _, req := range []kmsg.Request{&peer.Blob{Kind: peer.RaftKey}, &peer.Blob{Kind: peer.RaftLogKey}, &peer.Blob{Kind: peer.MarkKey}, peer.NewFetch()} {
			conn, err := wire.Dial(g.ctx, dialer, g.Addrs()[0])
			g.must(err)
			if _, err := conn.Request(g.ctx, req); err == nil {
				t.Errorf("request %d was answered", req.Key())
			}
			conn.Close()
			g.awaitLog(fmt.Sprintf("request %d is for the cluster's own nodes", req.Key()))
		}
	}
}

func TestSecurityTellsATLSClientThatThereIsNone(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{})
	_, err := wire.Dial(g.ctx, &kafka.Dialer{TLS: tlstest.NewAuthority(t).Client(nil)}, g.Addrs()[0])
	if wire.Retriable(err) || !strings.Contains(fmt.Sprint(err), "does not use TLS") {
		t.Errorf("got %v", err)
	}
}

func TestSecurityServesNothingBeforeALogin(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{Users: staff})
	expect := func(c bareClient, err, want error) {
		t.Helper()
		if !errors.Is(err, want) || c.served() {
			t.Errorf("got %v, want %v and a closed connection", err, want)
		}
	}
	c := g.connect()
	if c.ask(&kmsg.ApiVersionsRequest{}) == nil || c.served() {
		t.Error("a stranger may ask for versions, and nothing else")
	}
	c = g.connect()
	expect(c, c.handshake(1, "PLAIN"), nil)
	c = g.connect()
	expect(c, c.handshake(1, "GSSAPI"), kafka.UnsupportedSASLMechanism)
	c = g.connect()
	_, err := c.authenticate("app", "sesame")
	expect(c, err, kafka.IllegalSASLState)

	// What is sent behind a wrong password is not begun.
	c = g.connect()
	g.must(c.handshake(1, "PLAIN"))
	for _, password := range []string{"barley", "sesame"} {
		c.send(requestFrame(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: plainMessage("app", password)}))
	}
	c.expectHangUp()
	c = g.connect()
	g.must(c.handshake(1, "PLAIN"))
	_, err = c.authenticate("sesame", "app")
	expect(c, err, kafka.SASLAuthenticationFailed)

	c = g.connect()
	c.send(frameStart(17<<10, kmsg.ApiVersions))
	c.expectHangUp()
	g.awaitLog("exceeds the limit of 16384")

	c = g.connect().logIn("app", "sesame")
	if err := c.handshake(1, "PLAIN"); !errors.Is(err, kafka.IllegalSASLState) || !c.served() {
		t.Errorf("a login that does not expire is not renewed, and stands: got %v", err)
	}
	if log := g.logged(); !strings.Contains(log, "invalid username or password") || strings.Contains(log, "sesame") || strings.Contains(log, "barley") {
		t.Errorf("the log must tell of failures, and of no password:\n%s", log)
	}
}

func TestSecurityTakesBareTokensAfterTheFirstHandshakeVersion(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{Users: staff})
	for password, right := range map[string]bool{"sesame": true, "barley": false} {
		c, token := g.connect(), plainMessage("app", password)
		g.must(c.handshake(0, "PLAIN"))
		c.send(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
		if answer, err := wire.ReadFrame(c, nil, 100); len(answer) > 0 || (err == nil) != right || c.served() != right {
			t.Errorf("%s: got %q, %v", password, answer, err)
		}
	}
}

func TestSecurityEndsALoginThatIsNotRenewed(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{Users: staff, ReauthAfter: time.Second})
	var clients [4]bareClient
	for i := range clients {
		clients[i] = g.connect().logIn("app", "sesame")
	}
	for late := clients[3]; late.served(); {
		late.ask(&kmsg.FetchRequest{Version: 4, MinBytes: 1, MaxWaitMillis: 100})
	}
	g.awaitLog("has expired")

	g.must(clients[0].handshake(1, "PLAIN"))
	if lifetime, err := clients[0].authenticate("app", "sesame"); lifetime != time.Second || err != nil || !clients[0].served() {
		t.Errorf("renewing after the end: got %v, %v", lifetime, err)
	}
	for c, as := range map[bareClient][3]string{clients[1]: {"PLAIN", "job", "barley"}, clients[2]: {"SCRAM-SHA-256", "app", "sesame"}} {
		g.must(c.handshake(1, as[0]))
		if _, err := c.authenticate(as[1], as[2]); !errors.Is(err, kafka.SASLAuthenticationFailed) || c.served() {
			t.Errorf("renewing as %v: got %v", as, err)
		}
	}
	g.awaitLog("another user")
	g.awaitLog("another mechanism")
}
