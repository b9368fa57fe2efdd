package faultproxy_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/internal/must"
)

// target is a proxy and what it forwards to.
type target struct {
	*faultproxy.Proxy
	listener net.Listener
}

// connect returns both ends of a link through a new proxy.
func connect(t *testing.T) (proxy target, client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, listener.Close()) })
	proxy = target{faultproxy.New(t, listener.Addr().String()), listener}
	client, server = dial(t, proxy)
	return proxy, client, server
}

func dial(t *testing.T, proxy target) (client, server net.Conn) {
	client, err := net.Dial("tcp", proxy.Addr())
	must.Succeed(t, err)
	server, err = proxy.listener.Accept()
	must.Succeed(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must.Succeed(t, err)
}

func expect(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != text {
		t.Fatalf("read %q and %v, want %q", got, err, text)
	}
}

func expectCut(t *testing.T, conn net.Conn) {
	t.Helper()
	if rest, _ := io.ReadAll(conn); len(rest) > 0 {
		t.Fatalf("read %q, want the link cut", rest)
	}
}

func TestCutBeforeFindsAPatternAcrossReads(t *testing.T) {
	proxy, client, server := connect(t)
	proxy.Arm("COMMIT", faultproxy.CutBefore)
	send(t, client, "COM")
	expect(t, server, "COM")
	send(t, client, "MIT")
	expectCut(t, server)
	expectCut(t, client)
}

func TestCutAfterDropsOnlyTheReply(t *testing.T) {
	proxy, client, server := connect(t)
	proxy.Arm("COMMIT", faultproxy.CutAfter)
	send(t, client, "COMMIT")
	expect(t, server, "COMMIT")
	send(t, server, "OK")
	expectCut(t, client)
}

func TestCutAndHoldDeliversAfterTheClientHasGone(t *testing.T) {
	proxy, client, server := connect(t)
	fault := proxy.Arm("COMMIT", faultproxy.CutAndHold)
	send(t, client, "COMMIT")
	expectCut(t, client)
	fault.Release()
	expect(t, server, "COMMIT")
}

func TestDelayedLinkWorksUntilDown(t *testing.T) {
	const delay = 50 * time.Millisecond
	proxy, client, server := connect(t)
	proxy.SetDelay(delay)
	fault, sent := proxy.Arm("ping", faultproxy.Hold), time.Now()
	send(t, client, "ping")
	<-fault.Happened()
	if took := time.Since(sent); took < delay {
		t.Errorf("the request was delayed by only %v", took)
	}
	fault.Release()
	expect(t, server, "ping")
	send(t, server, "pong")
	expect(t, client, "pong")
	proxy.Down()
	expectCut(t, client)
	expectCut(t, server)
}

func TestNothingSentAfterDownGetsThrough(t *testing.T) {
	for range 100 {
		proxy, client, server := connect(t)
		proxy.Down()
		// These fail if the cut has come already.
		_, _ = io.WriteString(client, "ping")
		_, _ = io.WriteString(server, "pong")
		expectCut(t, server)
		expectCut(t, client)
	}
}

func TestLinkThatAwaitsItsCutLeavesOtherFaultsArmed(t *testing.T) {
	proxy, client, server := connect(t)
	first, second := proxy.Arm("one", faultproxy.CutAfter), proxy.Arm("two", faultproxy.CutAfter)
	for _, request := range []string{"one", "two"} {
		send(t, client, request)
		expect(t, server, request)
	}
	send(t, server, "OK")
	<-first.Happened()

	client, server = dial(t, proxy)
	send(t, client, "two")
	expect(t, server, "two")
	send(t, server, "OK")
	<-second.Happened()
}
