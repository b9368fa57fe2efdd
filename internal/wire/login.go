package wire

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// renewalGap is the least time between two renewals that Kafka accepts.
const renewalGap = time.Second

// login is a connection's SASL session. A broker closes the connection if it
// takes up any request but a new handshake after the session's end (KIP-368).
type login struct {
	mechanism sasl.Mechanism
	broker    *sasl.Metadata
	// renewAt is zero if the session does not end. Up to safeUntil it surely has not.
	renewAt, safeUntil time.Time
	renewedAt          time.Time
}

func (l *login) run(ctx context.Context, broker kmsg.Requestor) error {
	if err := l.exchange(sasl.WithMetadata(ctx, l.broker), broker); err != nil {
		return fmt.Errorf("log in with %s: %w", l.mechanism.Name(), err)
	}
	return nil
}

func (l *login) exchange(ctx context.Context, broker kmsg.Requestor) error {
	offer, err := (&kmsg.SASLHandshakeRequest{Mechanism: l.mechanism.Name()}).RequestWith(ctx, broker)
	switch {
	case err != nil:
		return err
	case offer.ErrorCode == int16(kafka.IllegalSASLState) && l.renewAt.IsZero():
		return fmt.Errorf("the broker takes no login on this port, so leave Dialer.SASLMechanism unset: %w", kafka.IllegalSASLState)
	case offer.ErrorCode != 0:
		return fmt.Errorf("the broker offers %.32q: %w", offer.SupportedMechanisms, Error(offer.ErrorCode))
	}
	talk, reply, err := l.mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		sent := time.Now()
		var step *kmsg.SASLAuthenticateResponse
		if step, err = (&kmsg.SASLAuthenticateRequest{SASLAuthBytes: reply}).RequestWith(ctx, broker); err != nil {
			return err
		}
		if err := Refusal(step.ErrorCode, step.ErrorMessage); err != nil {
			return err
		}
		l.lasts(sent, step.SessionLifetimeMillis)
		if done, reply, err = talk.Next(ctx, step.SASLAuthBytes); err != nil && ctx.Err() == nil {
			return fmt.Errorf("the broker's answer is not accepted: %w: %w", err, kafka.SASLAuthenticationFailed)
		}
	}
	return err
}

func (l *login) lasts(from time.Time, millis int64) {
	const forever = 10 * 365 * 24 * time.Hour // and longer would overflow
	l.renewAt, l.safeUntil = time.Time{}, time.Time{}
	if millis > 0 && millis < forever.Milliseconds() {
		lifetime := time.Duration(millis) * time.Millisecond
		l.renewAt, l.safeUntil = from.Add(lifetime/10*7), from.Add(lifetime/10*8)
	}
}

// stayLoggedIn returns once the broker will take up the next request within a
// session. It needs c.writing, so no other request passes meanwhile.
func (c *Conn) stayLoggedIn(deadline time.Time) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	// Kafka reads a request only after answering those before it, and a long poll may outlast the session.
	if ahead := c.lastDueAfter(c.login.safeUntil); ahead != nil {
		select {
		case <-ahead.done:
		case <-ctx.Done():
			return os.ErrDeadlineExceeded
		}
	}
	if time.Now().Before(c.login.renewAt) {
		return nil
	}
	go func() {
		select {
		case <-c.stopped:
			cancel()
		case <-ctx.Done():
		}
	}()
	select {
	case <-time.After(time.Until(c.login.renewedAt.Add(renewalGap))):
	case <-ctx.Done():
		return errors.Join(c.Err(), os.ErrDeadlineExceeded)
	}
	defer func() { c.login.renewedAt = time.Now() }()
	return c.login.run(ctx, holder{c, deadline})
}

// lastDueAfter returns the last call in flight, if any in flight may take until after t.
func (c *Conn) lastDueAfter(t time.Time) *Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.inFlight {
		if call.deadline.After(t) {
			return c.inFlight[len(c.inFlight)-1]
		}
	}
	return nil
}

// holder makes requests for whoever holds c.writing.
type holder struct {
	conn     *Conn
	deadline time.Time
}

func (h holder) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	return h.conn.send(req, h.deadline, nil).Result()
}
