// Package wire is a pipelined connection to one Kafka broker.
//
// Dial sets up TLS, agrees on versions (versions.go) and logs in (login.go). The
// broker shares the reading of frames (frame.go).
package wire

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/spare"
)

const (
	maxResponse = 256 << 20
	// firstRequest is the id of the one that follows ApiVersions.
	firstRequest = 2
	// DefaultTimeout bounds a Request whose context has no deadline.
	DefaultTimeout = 30 * time.Second
)

// ErrNotSent marks a failure after which the broker surely did not get the
// request. After any other, it may have acted on it.
var ErrNotSent = errors.New("request was not sent")

// Conn sends requests in the order of the calls to Send, without waiting for
// answers. The first failure or time-out ends it and fails all that is in
// flight. It is safe for concurrent use.
type Conn struct {
	addr     string
	socket   net.Conn
	versions map[int16]kmsg.ApiVersionsResponseApiKey
	stopped  chan struct{}
	// explain, if set, may know why the broker hung up on the first request.
	explain func(context.Context) error
	lends   atomic.Bool

	writing sync.Mutex
	out     outgoing
	lastID  int32
	login   login

	mu       sync.Mutex
	inFlight []*Call
	err      error
	alarm    *time.Timer
	alarmAt  time.Time // no later than any deadline in flight; zero if alarm is not set
}

// Call is a request in flight.
type Call struct {
	id       int32
	deadline time.Time
	done     chan struct{}
	then     func(kmsg.Response, error)
	frame    []byte
	resp     kmsg.Response
	err      error
}

// Done is closed once Result no longer blocks.
func (c *Call) Done() <-chan struct{} { return c.done }

// Result waits for the answer, whose byte slices belong to the caller.
func (c *Call) Result() (kmsg.Response, error) {
	<-c.done
	return c.resp, c.err
}

// Release follows Result, and gives up the answer's byte slices.
func (c *Call) Release() {
	spare.Put(c.frame)
	c.frame = nil
}

// ExpectRelease makes answers cheaper for a caller that releases each soon, and up to twice as large.
func (c *Conn) ExpectRelease() { c.lends.Store(true) }

func (c *Call) finish(err error) {
	if c.err = err; err != nil {
		c.resp = nil
	}
	close(c.done)
	if c.then != nil {
		c.then(c.resp, c.err)
	}
}

func newConn(addr string, socket net.Conn, clientID string) *Conn {
	c := &Conn{
		addr:    addr,
		socket:  socket,
		out:     outgoing{format: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))},
		stopped: make(chan struct{}),
	}
	go c.read()
	return c
}

// Send sets req's version and writes it; req's memory is free again when Send
// returns. If no answer has come by deadline, the connection ends. When a SASL
// login is about to expire, Send first waits for earlier answers and renews it.
func (c *Conn) Send(req kmsg.Request, deadline time.Time) *Call {
	return c.SendThen(req, deadline, nil)
}

// SendThen is Send, and passes the result to then, which spares a goroutine that
// would wait for it. then may run before SendThen returns. No other answer is
// read while it runs, and it must not use the Conn.
func (c *Conn) SendThen(req kmsg.Request, deadline time.Time, then func(kmsg.Response, error)) *Call {
	c.writing.Lock()
	defer c.writing.Unlock()
	if !c.login.renewAt.IsZero() {
		if err := c.stayLoggedIn(deadline); err != nil {
			c.fail(err)
		}
	}
	return c.send(req, deadline, then)
}

func (c *Conn) send(req kmsg.Request, deadline time.Time, then func(kmsg.Response, error)) *Call {
	call := &Call{deadline: deadline, done: make(chan struct{}), then: then}
	err := c.chooseVersion(req)
	if err == nil {
		c.lastID++
		call.id, call.resp = c.lastID, req.ResponseKind()
		err = c.enqueue(call)
	}
	if err != nil {
		call.finish(fmt.Errorf("%w: %w", ErrNotSent, err))
		return call
	}
	// The deadline ends a blocked write too, by closing the socket.
	if err := c.out.write(c.socket, req, call.id); err != nil {
		c.fail(err)
	}
	return call
}

// Request sends req and waits for its answer, so that kmsg's RequestWith
// methods work on a Conn. If ctx ends first the connection ends too, since
// later answers would queue behind the abandoned one.
func (c *Conn) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(DefaultTimeout)
	}
	defer context.AfterFunc(ctx, func() { c.fail(errors.New("a request was abandoned")) })()
	call := c.Send(req, deadline)
	resp, err := call.Result()
	if call.id == firstRequest && c.explain != nil && req.Key() < FirstPrivateKey && hungUp(err) {
		err = cmp.Or(c.explain(ctx), err)
	}
	if err != nil && ok && !time.Now().Before(deadline) {
		<-ctx.Done() // the socket's timer can fire a moment before the context's
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return resp, err
}

// Err returns why the connection ended, or nil while it works.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Done is closed once the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.stopped }

// Close ends the connection and returns once every Call is done. It may be repeated.
func (c *Conn) Close() {
	c.fail(net.ErrClosed)
	<-c.stopped
}

func (c *Conn) enqueue(call *Call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.inFlight = append(c.inFlight, call)
	c.setAlarm(call.deadline)
	return nil
}

func (c *Conn) fail(cause error) {
	c.mu.Lock()
	if c.err == nil {
		c.err = fmt.Errorf("connection to %s: %w", c.addr, cause)
	}
	if c.alarm != nil {
		c.alarm.Stop()
	}
	c.mu.Unlock()
	_ = c.socket.Close()
}

func (c *Conn) read() {
	defer close(c.stopped)
	r := bufio.NewReaderSize(c.socket, 16<<10)
	var err error
	for err == nil {
		err = c.readAnswer(r)
	}
	c.fail(err)
	// With err set, nobody else touches inFlight.
	for _, call := range c.inFlight {
		call.finish(c.err)
	}
}

func (c *Conn) readAnswer(r *bufio.Reader) error {
	if start, err := r.Peek(2); err != nil {
		return err
	} else if string(start) == tlsAlert {
		return fmt.Errorf("%w: %w", ErrMalformed, errOnlyBrokerTLS)
	}
	var buf []byte
	if prefix, err := r.Peek(4); err == nil && c.lends.Load() {
		buf = spare.Get(int(min(binary.BigEndian.Uint32(prefix), trustedSize)))
	}
	frame, err := ReadFrame(r, buf, maxResponse)
	if err != nil {
		return err
	}
	c.mu.Lock()
	if len(c.inFlight) == 0 || len(frame) < 4 || int32(binary.BigEndian.Uint32(frame)) != c.inFlight[0].id {
		c.mu.Unlock()
		return fmt.Errorf("%w: an answer matches no request", ErrMalformed)
	}
	call := c.inFlight[0]
	if c.inFlight[0] = nil; len(c.inFlight) == 1 {
		c.inFlight = c.inFlight[:0] // which keeps its memory
	} else {
		c.inFlight = c.inFlight[1:]
	}
	c.mu.Unlock()

	call.frame = frame
	body := frame[4:]
	if HasFlexibleHeader(call.resp) {
		body, err = SkipTags(body)
	}
	if err == nil {
		err = call.resp.ReadFrom(body)
	}
	if err != nil {
		err = fmt.Errorf("%s answer from %s: %w", kmsg.NameForKey(call.resp.Key()), c.addr, err)
	}
	call.finish(err)
	return err
}

// HasFlexibleHeader reports whether resp's header ends in tagged fields.
// ApiVersions never has them, so that any client can read its answer.
func HasFlexibleHeader(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}
