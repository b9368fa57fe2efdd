package server

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

const (
	// maxPending is how many requests of a connection may await their answers before it stops being read.
	maxPending = 64
	// keptBuffer is the largest buffer that a connection holds on to.
	keptBuffer = 8 << 20
)

// reply finishes a request, waiting if need be. Replies run one after another,
// in request order. A nil response closes the connection.
type reply func() kmsg.Response

func ready(resp kmsg.Response) reply { return func() kmsg.Response { return resp } }

// hangUp sends the client to another node.
func hangUp() kmsg.Response { return nil }

// caller is who sent a request. Its context ends with the connection.
type caller struct {
	context.Context
	clientID string
	addr     net.Addr
}

type pending struct {
	correlationID int32
	reply         reply
}

// serveConn begins each request as it arrives, so that batches reach the log
// in order without waiting for each other's replication.
func (s *Server) serveConn(ctx context.Context, socket net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	queue, written := make(chan pending, maxPending), make(chan struct{})
	go func() {
		defer close(written)
		defer cancel()
		writeReplies(ctx, socket, queue)
	}()
	if err := s.readRequests(ctx, socket, queue); errors.Is(err, wire.ErrMalformed) {
		s.Logger.Warn("closed a connection", "from", socket.RemoteAddr(), "error", err)
	}
	cancel()
	<-written
}

func (s *Server) readRequests(ctx context.Context, socket net.Conn, queue chan<- pending) error {
	r := bufio.NewReaderSize(socket, 16<<10)
	var spare []byte
	for {
		frame, err := wire.ReadFrame(r, spare, maxProduceRequest)
		if err != nil {
			return err
		}
		head, req, err := parseRequest(frame)
		if err != nil {
			return err
		}
		finish := s.begin(caller{ctx, head.clientID, socket.RemoteAddr()}, req)
		// Other requests may keep pointers into their frame.
		if spare = nil; req.Key() == kmsg.Produce.Int16() && cap(frame) <= keptBuffer {
			spare = frame
		}
		if finish == nil {
			continue
		}
		select {
		case queue <- pending{head.correlationID, finish}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func writeReplies(ctx context.Context, socket net.Conn, queue <-chan pending) {
	var buf []byte
	for {
		var next pending
		select {
		case next = <-queue:
		case <-ctx.Done():
			return
		}
		resp := next.reply()
		if resp == nil || ctx.Err() != nil {
			return
		}
		frame := binary.BigEndian.AppendUint32(append(buf[:0], 0, 0, 0, 0), uint32(next.correlationID))
		if wire.HasFlexibleHeader(resp) {
			frame = append(frame, 0)
		}
		frame = resp.AppendTo(frame)
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		if _, err := socket.Write(frame); err != nil {
			return
		}
		if cap(frame) <= keptBuffer {
			buf = frame
		}
	}
}

// await returns the one value that comes on answer, unless the caller leaves first.
func await[T any](from caller, answer <-chan T) (value T) {
	select {
	case value = <-answer:
	case <-from.Done():
	}
	return value
}
