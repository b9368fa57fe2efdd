package broker_test

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
)

func TestLimitsCloseSilentConnections(t *testing.T) {
	t.Parallel()
	open := startGuarded(t, 1, broker.Security{IdleTimeout: 100 * time.Millisecond})
	locked := startGuarded(t, 1, broker.Security{Users: staff, LoginTimeout: 100 * time.Millisecond})
	var clients []bareClient
	for _, g := range []*guarded{open, locked} {
		for _, says := range [][]byte{nil, {0}, frameStart(100, kmsg.Metadata), requestFrame(&kmsg.ApiVersionsRequest{}), []byte("\xffOWP")} {
			if g == open && strings.HasPrefix(string(says), "\xff") {
				continue // which has LoginTimeout
			}
			c := g.connect()
			c.send(says)
			clients = append(clients, c)
		}
	}
	for _, c := range clients {
		c.expectHangUp()
	}
	for c := locked.connect(); c.ask(&kmsg.ApiVersionsRequest{}) != nil; { // chatter buys no time
		locked.must(locked.ctx.Err())
	}
}

func TestLimitsLetNoClientCrowdOutAPeer(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{Users: staff, MaxConnections: 2, LoginTimeout: time.Hour})
	first, second := g.connect().logIn("app", "sesame"), g.connect().logIn("job", "barley")
	third := g.connect()
	g.must(third.handshake(1, "PLAIN"))
	if _, err := third.authenticate("app", "sesame"); err == nil {
		t.Error("a third client got in")
	}
	g.awaitLog("limit of 2 clients")

	oldest := g.connect()
	for range 1024 {
		g.connect()
	}
	oldest.expectHangUp()
	g.must(g.CreateTopic(g.ctx, "refunds", 1)) // which connects as a peer
	if !first.served() {
		t.Error("strangers pushed a user out")
	}
	g.must(second.Close())
	for ; ; g.must(g.ctx.Err()) { // until the node has seen it go
		c := g.connect()
		g.must(c.handshake(1, "PLAIN"))
		if _, err := c.authenticate("app", "sesame"); err == nil {
			break
		}
	}
}

func TestLimitsKeepGarbageFromOthers(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{MaxRequestMemory: 16 << 20})
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 100 {
		g.connect().send(append(frameStart(100<<20, kmsg.Produce), "and no more"...))
		garbage := append(frameStart(50, kmsg.Key(random.IntN(70))), 0, byte(random.IntN(8)))
		for len(garbage) < 54 {
			garbage = append(garbage, byte(random.Uint32()))
		}
		c := g.connect()
		c.send(garbage)
		g.must(c.Conn.(*net.TCPConn).CloseWrite()) // since a few happen to be requests
		c.expectHangUp()
	}
	g.store(nil, 1_000_000)
	if log := g.logged(); strings.Count(log, "\n") > 25 || !strings.Contains(log, "unreported") {
		t.Errorf("the log must tell of some and not of all:\n%s", log)
	}
}

func TestLimitsShortenAnswersRatherThanCloseSlowReaders(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{MaxRequestMemory: 16 << 20})
	g.compact()
	for range 7 {
		g.store(nil, 1_000_000)
	}
	backlog := &kmsg.FetchRequest{Version: 4, MaxBytes: 50 << 20, Topics: []kmsg.FetchRequestTopic{{
		Topic: "orders", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 6 << 20}},
	}}}
	unread := map[bareClient]uint32{}
	for range 5 {
		reader := g.connect()
		reader.send(requestFrame(backlog))
		var size uint32
		g.must(binary.Read(reader, binary.BigEndian, &size))
		unread[reader] = size
	}
	for reader, size := range unread {
		if _, err := io.CopyN(io.Discard, reader, int64(size)); err != nil || size < 1_000_000 {
			t.Errorf("an answer of %d bytes: %v\n%s", size, err, g.logged())
		}
	}
}

func TestLimitsShortenNoAnswerThatComesFromDisk(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, 1, broker.Security{MaxRequestMemory: 16 << 20})
	for range 12 {
		g.store(nil, 1_000_000)
	}
	backlog := requestFrame(&kmsg.FetchRequest{Version: 4, MaxBytes: 50 << 20, Topics: []kmsg.FetchRequestTopic{{
		Topic: "orders", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 50 << 20}},
	}}})
	for range 5 { // none of which reads on
		reader := g.connect()
		reader.send(backlog)
		var size uint32
		if g.must(binary.Read(reader, binary.BigEndian, &size)); size < 12_000_000 {
			t.Errorf("an answer of %d bytes", size)
		}
	}
}

func TestLimitsTakeMemoryBackFromThoseWhoSitOnIt(t *testing.T) {
	t.Parallel()
	wholeTopic := &kmsg.FetchRequest{Version: 4, MaxBytes: 50 << 20, Topics: []kmsg.FetchRequestTopic{{
		Topic: "orders", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 50 << 20}},
	}}}
	for name, says := range map[string][]byte{
		"half a request": append(frameStart(100<<20, kmsg.Produce), make([]byte, 17<<20)...),
		"reads nothing":  requestFrame(wholeTopic),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGuarded(t, 1, broker.Security{MaxRequestMemory: 16 << 20})
			g.compact()
			for range 20 {
				g.store(nil, 1_000_000)
			}
			hog, honest := g.connect(), g.connect()
			hog.send(says)
			for !strings.Contains(g.logged(), "sat on") {
				g.store(nil, 100_000)
				if !honest.served() {
					t.Fatal("the wrong client was closed")
				}
				honest.ask(&kmsg.FetchRequest{Version: 4, MinBytes: 1, MaxWaitMillis: 20})
			}
			hog.expectHangUp()
			if got := honest.ask(wholeTopic).(*kmsg.FetchResponse).Topics[0].Partitions[0]; len(got.RecordBatches) < 20_000_000 {
				t.Errorf("an answer beyond the budget has %d bytes and code %d", len(got.RecordBatches), got.ErrorCode)
			}
		})
	}
}
