package broker_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// guarded is a cluster with the topic "orders", and its log.
type guarded struct {
	testing.TB
	*broker.Cluster
	ctx context.Context

	mu      sync.Mutex
	log     bytes.Buffer
	written chan struct{}
}

func startGuarded(tb testing.TB, nodes int, security broker.Security) *guarded {
	tb.Helper()
	g := &guarded{TB: tb, written: make(chan struct{}, 1)}
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	tb.Cleanup(cancel)
	var err error
	g.ctx = ctx
	g.Cluster, err = broker.Start(ctx, broker.Config{Dir: tb.TempDir(), Nodes: nodes, NoSync: true, Security: security, Logger: slog.New(slog.NewTextHandler(g, nil))})
	g.must(err)
	tb.Cleanup(func() { g.must(g.Close()) })
	g.must(g.CreateTopic(ctx, "orders", 1))
	return g
}

func (g *guarded) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

func (g *guarded) Write(line []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case g.written <- struct{}{}:
	default:
	}
	return g.log.Write(line)
}

func (g *guarded) logged() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.log.String()
}

func (g *guarded) awaitLog(words string) {
	g.Helper()
	for !strings.Contains(g.logged(), words) {
		select {
		case <-g.written:
		case <-g.ctx.Done():
			g.Fatalf("the log does not say %q:\n%s", words, g.logged())
		}
	}
}

// store writes one record of size bytes to "orders", over a new connection to each node until one takes it.
func (g *guarded) store(d *kafka.Dialer, size int) {
	g.Helper()
	var b record.Builder
	b.Add(&record.Record{Key: []byte("k"), Value: make([]byte, size)})
	req := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b.Finish(record.NoStamp())}},
	}}}
	var refusal error
	for _, addr := range g.Addrs() {
		conn, err := wire.Dial(g.ctx, d, addr)
		g.must(err)
		resp, err := req.RequestWith(g.ctx, conn)
		conn.Close()
		g.must(err)
		if refusal = wire.Error(resp.Topics[0].Partitions[0].ErrorCode); refusal == nil {
			return
		}
	}
	g.Fatal(refusal)
}

// compact makes the topic one whose answers are held in memory. Its one segment is never full, and so keeps all.
func (g *guarded) compact() {
	g.Helper()
	conn, err := wire.Dial(g.ctx, nil, g.Addrs()[0])
	g.must(err)
	defer conn.Close()
	resp, err := settingsRequest("cleanup.policy=compact").RequestWith(g.ctx, conn)
	g.must(err)
	g.must(wire.Error(resp.Resources[0].ErrorCode))
}

// bareClient is a socket to the first node that does nothing unbidden.
type bareClient struct {
	g *guarded
	net.Conn
}

func (g *guarded) connect() bareClient {
	g.Helper()
	socket, err := net.Dial("tcp", g.Addrs()[0])
	g.must(err)
	g.Cleanup(func() { _ = socket.Close() })
	g.must(socket.SetDeadline(time.Now().Add(time.Minute)))
	return bareClient{g, socket}
}

func requestFrame(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)
}

func (c bareClient) send(raw []byte) {
	c.g.Helper()
	_, err := c.Write(raw)
	c.g.must(err)
}

// ask returns nil if the node hangs up.
func (c bareClient) ask(req kmsg.Request) kmsg.Response {
	c.g.Helper()
	_, _ = c.Write(requestFrame(req))
	frame, err := wire.ReadFrame(c, nil, 1<<30)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.g.Fatal(err)
	} else if err != nil {
		return nil
	}
	resp, body := req.ResponseKind(), frame[4:]
	if wire.HasFlexibleHeader(resp) {
		body = body[1:]
	}
	c.g.must(resp.ReadFrom(body))
	return resp
}

func (c bareClient) served() bool { return c.ask(&kmsg.MetadataRequest{Version: 1}) != nil }

func (c bareClient) handshake(version int16, mechanism string) error {
	resp, ok := c.ask(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).(*kmsg.SASLHandshakeResponse)
	if !ok {
		return io.EOF
	}
	return wire.Error(resp.ErrorCode)
}

func (c bareClient) authenticate(name, password string) (lifetime time.Duration, err error) {
	resp, ok := c.ask(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: plainMessage(name, password)}).(*kmsg.SASLAuthenticateResponse)
	if !ok {
		return 0, io.EOF
	}
	return time.Duration(resp.SessionLifetimeMillis) * time.Millisecond, wire.Error(resp.ErrorCode)
}

func (c bareClient) logIn(name, password string) bareClient {
	c.g.Helper()
	c.g.must(c.handshake(1, "PLAIN"))
	_, err := c.authenticate(name, password)
	c.g.must(err)
	return c
}

func (c bareClient) expectHangUp() {
	c.g.Helper()
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		c.g.Fatal("the connection stays open")
	}
}

func plainMessage(name, password string) []byte {
	return fmt.Appendf(nil, "\x00%s\x00%s", name, password)
}

// frameStart is the beginning of a request that claims to have size bytes.
func frameStart(size uint32, key kmsg.Key) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, size), uint16(key))
}
