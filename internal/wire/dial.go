package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const defaultDialTimeout = 10 * time.Second

// Dial connects to the broker at addr with d's client id, dial function,
// resolver, time-out, TLS and SASL. d may be nil.
func Dial(ctx context.Context, d *kafka.Dialer, addr string) (*Conn, error) {
	if d == nil {
		d = &kafka.Dialer{}
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.Timeout, defaultDialTimeout))
	defer cancel()

	host, port, err := SplitAddr(addr)
	if err != nil {
		return nil, err
	}
	socket, err := openSocket(ctx, d, host, port)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	c := newConn(addr, socket, cmp.Or(d.ClientID, "onceward"))
	err = c.learnVersions(ctx)
	if d.SASLMechanism == nil {
		c.explain = func(ctx context.Context) error { return askForLogin(ctx, d, addr) }
	} else if err == nil {
		first := login{mechanism: d.SASLMechanism, broker: &sasl.Metadata{Host: host, Port: port}}
		if err = first.run(ctx, c); err != nil {
			err = fmt.Errorf("connect to %s: %w", addr, err)
		}
		c.login = first
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// SplitAddr parses host:port.
func SplitAddr(addr string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not host:port", addr)
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%q does not end in a port from 0 to 65535", addr)
	}
	return host, int(n), nil
}

func openSocket(ctx context.Context, d *kafka.Dialer, host string, port int) (net.Conn, error) {
	target := host
	if d.Resolver != nil {
		found, err := d.Resolver.LookupHost(ctx, host)
		if err != nil {
			return nil, err
		}
		if len(found) > 0 {
			target = found[0]
			// kafka-go lets a resolver add a port, and prefers the broker's.
			if bare, _, err := net.SplitHostPort(target); err == nil {
				target = bare
			}
		}
	}
	dial := d.DialFunc
	if dial == nil {
		dial = (&net.Dialer{LocalAddr: d.LocalAddr, FallbackDelay: d.FallbackDelay, KeepAlive: d.KeepAlive}).DialContext
	}
	socket, err := dial(ctx, "tcp", net.JoinHostPort(target, strconv.Itoa(port)))
	if err != nil || d.TLS == nil {
		return socket, err
	}
	config := d.TLS.Clone()
	config.ServerName = cmp.Or(config.ServerName, host)
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, handshakeError(err)
	}
	return secure, nil
}

// askForLogin tells why a broker hung up on a client that has no SASL mechanism.
// It returns nil unless the broker demands one.
func askForLogin(ctx context.Context, d *kafka.Dialer, addr string) error {
	c, err := Dial(ctx, d, addr)
	if err != nil {
		return nil
	}
	defer c.Close()
	c.explain = nil
	offer, err := new(kmsg.SASLHandshakeRequest).RequestWith(ctx, c)
	if err != nil || offer.ErrorCode != int16(kafka.UnsupportedSASLMechanism) {
		return nil
	}
	return fmt.Errorf("%s demands a login: set Dialer.SASLMechanism to one of %.32q: %w", addr, offer.SupportedMechanisms, kafka.SASLAuthenticationFailed)
}
