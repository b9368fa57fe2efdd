package server

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/internal/wire"
)

const (
	// maxPending is how many requests of a connection may await their answers before it stops being read.
	maxPending = 64
	// maxPendingReports is that for requests whose answers may be far larger than they.
	maxPendingReports = 4
	// lingerTime is how long a refused client has to read why.
	lingerTime = time.Second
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
	// room is the memory of the answer, for a reply to reserve before it gathers much.
	room *hold
	// feed is what the connection remembers of a follower's fetches.
	feed *feed
}

// offence is a reason for closing a connection that is worth logging.
type offence struct{ error }

func offencef(format string, args ...any) error { return offence{fmt.Errorf(format, args...)} }

// conn is one connection, with a goroutine that reads and one that writes.
type conn struct {
	*lobby
	gate.Visitor
	socket net.Conn
	ctx    context.Context
	end    context.CancelCauseFunc

	// These belong to the lobby. place is among its strangers, and seated means counted among its clients.
	place  *list.Element
	seated bool

	// begun and retired count requests.
	begun, retired atomic.Int64

	account *account
	idle    *time.Timer
	queue   chan pending
	reports chan struct{} // a slot for each in the queue
	session session       // the reader's
	room    hold          // the writer's
	feed    feed
}

func (c *conn) serve() {
	defer c.leave(c)
	context.AfterFunc(c.ctx, func() { _ = c.socket.Close() })
	c.guard(c.converse)
	reason := context.Cause(c.ctx)
	if _, ok := errors.AsType[offence](reason); ok || errors.Is(reason, wire.ErrMalformed) {
		c.complain(c.socket.RemoteAddr(), reason)
	}
}

// guard ends the connection when part does. A panic in it spares the program.
func (c *conn) guard(part func() error) {
	defer func() {
		if fault := recover(); fault != nil {
			c.Logger.Error("a request caused a panic, which is a bug in the broker", "panic", fault, "stack", string(debug.Stack()))
			c.end(nil)
		}
	}()
	c.end(part())
}

// converse begins each request as it arrives, so that batches reach the log
// in order without waiting for each other's replication.
func (c *conn) converse() (err error) {
	if c.Visitor, err = c.Door.Admit(c.socket); err != nil {
		return c.turnAway(err)
	}
	c.idle = time.AfterFunc(c.Door.IdleTimeout, func() { c.end(nil) })
	defer c.idle.Stop()
	if c.Peer {
		c.idle.Stop()
	} else {
		c.account = &account{budget: c.memory, ctx: c.ctx, end: c.end}
		defer c.account.close()
	}
	if err := c.openSession(); err != nil {
		return err
	}
	c.queue, c.reports, c.room = make(chan pending, maxPending), make(chan struct{}, maxPendingReports), hold{account: c.account}
	written := make(chan struct{})
	go func() {
		defer close(written)
		c.guard(c.writeReplies)
	}()
	c.guard(c.readRequests)
	<-written
	return nil
}

// turnAway reads on for a moment, since closing a socket with unread bytes
// resets it, and the client would miss the TLS alert that says what is wrong.
func (c *conn) turnAway(reason error) error {
	network, _ := errors.AsType[*net.OpError](reason)
	gone := network != nil && (network.Op == "read" || network.Op == "write") || errors.Is(reason, io.EOF) || errors.Is(reason, io.ErrUnexpectedEOF)
	if gone || c.ctx.Err() != nil {
		return nil
	}
	c.complain(c.socket.RemoteAddr(), reason)
	_ = c.socket.SetDeadline(time.Now().Add(lingerTime))
	_, _ = io.CopyN(io.Discard, c.socket, maxStrangerRequest)
	return nil
}

// active puts off the closing of an idle client.
func (c *conn) active() {
	if !c.Peer {
		c.idle.Reset(c.Door.IdleTimeout)
	}
}
