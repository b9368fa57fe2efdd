// Package wiretest is a scripted Kafka broker, for tests that need answers
// which a working broker does not give, and a relay that tampers with a real one's.
package wiretest

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

const (
	maxRequest = 100 << 20
	readAhead  = 64 // requests on one connection
)

// Script says how a Server behaves.
type Script struct {
	// Answer is called for one request of a connection at a time, in order.
	// Returning nil hangs up. ctx ends with the connection.
	Answer func(ctx context.Context, req kmsg.Request) kmsg.Response
	// Received, if set, sees each request on arrival, ahead of its turn.
	Received func(req kmsg.Request)
	// Versions is what ApiVersions lists. Default: all that kmsg knows.
	Versions []kmsg.ApiVersionsResponseApiKey
	// Mechanisms are what a client hears if it asks whether it must log in.
	Mechanisms []string
	// TLS, if set, is demanded of clients.
	TLS *tls.Config
}

// Server listens on loopback until its test ends.
type Server struct {
	script   Script
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
	accepted atomic.Int64
}

// Start starts a Server.
func Start(tb testing.TB, script Script) *Server {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	if script.TLS != nil {
		listener = tls.NewListener(listener, script.TLS)
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(tb.Context()))
	s := &Server{script: script, listener: listener, stop: stop}
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.accepted.Add(1)
			s.running.Go(func() { s.serve(ctx, conn) })
		}
	})
	tb.Cleanup(s.Close)
	return s
}

// InMemory returns a dial function that reaches a scripted broker without a
// socket, whatever the address, and so works under testing/synctest. The broker
// serves each connection until its client closes it.
func InMemory(script Script) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		near, far := net.Pipe()
		go (&Server{script: script}).serve(context.WithoutCancel(ctx), far)
		return near, nil
	}
}

// Addr is the server's host:port.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Broker describes the server for a Metadata answer.
func (s *Server) Broker(node int32) kmsg.MetadataResponseBroker {
	addr := s.listener.Addr().(*net.TCPAddr)
	return kmsg.MetadataResponseBroker{NodeID: node, Host: addr.IP.String(), Port: int32(addr.Port)}
}

// Connections is how many connections the server has accepted.
func (s *Server) Connections() int { return int(s.accepted.Load()) }

// Close drops all connections and refuses new ones. It may be repeated.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.stop()
	s.running.Wait()
}

type call struct {
	id  uint32
	req kmsg.Request
}

func (s *Server) serve(ctx context.Context, conn net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	calls := make(chan call, readAhead)
	s.running.Go(func() {
		<-ctx.Done()
		_ = conn.Close()
	})
	s.running.Go(func() {
		defer close(calls)
		defer hangUp()
		for {
			c, err := readCall(conn)
			if err != nil {
				return
			}
			if s.script.Received != nil {
				s.script.Received(c.req)
			}
			calls <- c
		}
	})
	for c := range calls {
		if ctx.Err() == nil && !s.answer(ctx, conn, c) {
			hangUp()
		}
	}
}

func (s *Server) answer(ctx context.Context, conn net.Conn, c call) (ok bool) {
	var resp kmsg.Response
	switch handshake, isHandshake := c.req.(*kmsg.SASLHandshakeRequest); {
	case isHandshake && handshake.Mechanism == "": // a client that was hung up on asks whether it must log in
		refusal := kafka.IllegalSASLState
		if s.script.Mechanisms != nil {
			refusal = kafka.UnsupportedSASLMechanism
		}
		resp = &kmsg.SASLHandshakeResponse{ErrorCode: int16(refusal), SupportedMechanisms: s.script.Mechanisms}
	case c.req.Key() != kmsg.ApiVersions.Int16():
		if resp = s.script.Answer(ctx, c.req); resp == nil {
			return false
		}
	case s.script.Versions != nil:
		resp = &kmsg.ApiVersionsResponse{ApiKeys: s.script.Versions}
	default:
		resp = &kmsg.ApiVersionsResponse{ApiKeys: allVersions()}
	}
	return c.reply(conn, resp)
}

func (c call) reply(conn net.Conn, resp kmsg.Response) (ok bool) {
	resp.SetVersion(c.req.GetVersion())
	frame := binary.BigEndian.AppendUint32(make([]byte, 4, 256), c.id)
	if wire.HasFlexibleHeader(resp) {
		frame = append(frame, 0)
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := conn.Write(frame)
	return err == nil
}

func readCall(conn net.Conn) (call, error) {
	const fixedHeader = 10 // key, version, correlation id, length of the client id
	frame, err := wire.ReadFrame(conn, nil, maxRequest)
	if err != nil || len(frame) < fixedHeader {
		return call{}, errors.Join(wire.ErrMalformed, err)
	}
	req := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(frame)))
	bodyAt := fixedHeader + max(0, int(int16(binary.BigEndian.Uint16(frame[8:]))))
	if req == nil || bodyAt > len(frame) {
		return call{}, wire.ErrMalformed
	}
	req.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	body := frame[bodyAt:]
	if req.IsFlexible() {
		if body, err = wire.SkipTags(body); err != nil {
			return call{}, err
		}
	}
	return call{id: binary.BigEndian.Uint32(frame[4:]), req: req}, req.ReadFrom(body)
}

func allVersions() (all []kmsg.ApiVersionsResponseApiKey) {
	for key := range int16(kmsg.MaxKey + 1) {
		if req := kmsg.RequestForKey(key); req != nil {
			all = append(all, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: req.MaxVersion()})
		}
	}
	return all
}
