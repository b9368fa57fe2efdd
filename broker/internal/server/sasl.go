package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/peer"
)

// refusalDelay slows the guessing of passwords, as Kafka's connection.failed.authentication.delay.ms.
const refusalDelay = 100 * time.Millisecond

// session is where a connection stands with SASL.
type session struct {
	// open lets requests through, up to expiry if that is set (KIP-368).
	open   bool
	expiry time.Time
	// The first login fixes these.
	user, mechanism string
	// exchange is set during a login. After a handshake of version 0, its messages travel bare of Kafka's headers.
	exchange gate.Exchange
	bare     bool
	// refused is set once the connection is to close after the answers that are due.
	refused bool
}

func (c *conn) openSession() error {
	if c.Peer || len(c.Door.Mechanisms) == 0 {
		return c.letIn()
	}
	return c.socket.SetDeadline(time.Now().Add(c.Door.LoginTimeout))
}

func (c *conn) letIn() error {
	if c.session.user == "" {
		if err := c.seat(c); err != nil {
			return err
		}
	}
	c.session.open = true
	return c.socket.SetDeadline(time.Time{})
}

// dispatch begins a request, if the session allows it.
func (c *conn) dispatch(from caller, req kmsg.Request) (reply, error) {
	s := &c.session
	switch req := req.(type) {
	case *kmsg.SASLHandshakeRequest:
		return c.saslHandshake(req), nil
	case *kmsg.SASLAuthenticateRequest:
		return c.saslAuthenticate(req)
	case *kmsg.ApiVersionsRequest:
		if s.mechanism == "" {
			return apiVersions(req), nil
		}
	}
	switch {
	case !s.open:
		return nil, offencef("the client sent %s without logging in", kmsg.NameForKey(req.Key()))
	case !s.expiry.IsZero() && time.Now().After(s.expiry):
		return nil, offencef("the login of %q has expired, and the client did not renew it", s.user)
	}
	return c.begin(from, req), nil
}

func (c *conn) saslHandshake(req *kmsg.SASLHandshakeRequest) reply {
	s, resp := &c.session, req.ResponseKind().(*kmsg.SASLHandshakeResponse)
	if s.open && s.expiry.IsZero() {
		resp.ErrorCode = code(kafka.IllegalSASLState)
		return ready(resp)
	}
	resp.SupportedMechanisms = c.Door.Mechanisms
	exchange := c.Door.Login(req.Mechanism)
	switch {
	case s.exchange != nil:
		resp.ErrorCode = code(kafka.IllegalSASLState)
		return c.refuse(resp, errors.New("a second handshake within a login"))
	case exchange == nil:
		resp.ErrorCode = code(kafka.UnsupportedSASLMechanism)
		return c.refuse(resp, fmt.Errorf("mechanism %.32q is not offered", req.Mechanism))
	case s.user != "" && req.Mechanism != s.mechanism:
		exchange = func([]byte) ([]byte, string, error) {
			return nil, "", fmt.Errorf("a login by %s cannot be renewed by another mechanism", s.mechanism)
		}
	default:
		s.mechanism = req.Mechanism
	}
	s.open, s.exchange, s.bare = false, exchange, req.Version == 0
	return ready(resp)
}

func (c *conn) saslAuthenticate(req *kmsg.SASLAuthenticateRequest) (reply, error) {
	s, resp := &c.session, req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	if s.exchange == nil {
		resp.ErrorCode, resp.ErrorMessage = code(kafka.IllegalSASLState), new("no login is under way")
		if s.open {
			return ready(resp), nil
		}
		return c.refuse(resp, errors.New("SaslAuthenticate came before SaslHandshake")), nil
	}
	var failure, err error
	if resp.SASLAuthBytes, failure, err = c.step(req.SASLAuthBytes); failure != nil {
		resp.ErrorCode, resp.ErrorMessage = code(kafka.SASLAuthenticationFailed), new("Authentication failed: "+failure.Error())
		return c.refuse(resp, failure), nil
	}
	if s.open {
		resp.SessionLifetimeMillis = c.Door.ReauthAfter.Milliseconds()
	}
	return ready(resp), err
}

// bareToken has no way to tell the client of a failure but to hang up.
func (c *conn) bareToken(token []byte) error {
	answer, failure, err := c.step(token)
	if failure != nil {
		return c.enqueue(pending{reply: c.refuse(nil, failure)})
	}
	if err != nil {
		return err
	}
	return c.enqueue(pending{reply: ready(&peer.Blob{Body: answer}), bare: true})
}

// step takes one message of a login. failure is for the client to hear, and err is not.
func (c *conn) step(message []byte) (answer []byte, failure, err error) {
	s := &c.session
	answer, user, failure := s.exchange(message)
	switch {
	case failure != nil || user == "":
		return answer, failure, nil
	case s.user != "" && user != s.user:
		return nil, errors.New("a login cannot be renewed as another user"), nil
	}
	err = c.letIn()
	s.user, s.exchange, s.bare = user, nil, false
	if c.Door.ReauthAfter > 0 {
		s.expiry = time.Now().Add(c.Door.ReauthAfter)
	}
	return answer, nil, err
}

// refuse makes last the connection's last answer.
func (c *conn) refuse(last kmsg.Response, reason error) reply {
	c.complain(c.socket.RemoteAddr(), fmt.Errorf("login failed: %w", reason))
	select {
	case <-time.After(refusalDelay):
	case <-c.ctx.Done():
	}
	c.session.refused = true
	return ready(last)
}
