package wire_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

// resolveTo sends every name to one address.
type resolveTo string

func (r resolveTo) LookupHost(context.Context, string) ([]string, error) {
	return []string{string(r)}, nil
}

func selfSigned(t *testing.T, name string) (*tls.Config, *x509.CertPool) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: farOff()}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}, roots
}

func dialAndAsk(ctx context.Context, d *kafka.Dialer, addr string) error {
	conn, err := wire.Dial(ctx, d, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Request(ctx, question("hello"))
	return err
}

func TestTLSChecksTheBrokersOwnName(t *testing.T) {
	serverTLS, roots := selfSigned(t, "broker.test")
	_, port, _ := net.SplitHostPort(wiretest.Start(t, wiretest.Script{Answer: echo, TLS: serverTLS}).Addr())
	for name, tc := range map[string]struct {
		host    string
		config  *tls.Config
		trusted bool
	}{
		"right name":        {"broker.test", &tls.Config{RootCAs: roots}, true},
		"name from config":  {"other.test", &tls.Config{RootCAs: roots, ServerName: "broker.test"}, true},
		"wrong name":        {"other.test", &tls.Config{RootCAs: roots}, false},
		"unknown authority": {"broker.test", &tls.Config{RootCAs: x509.NewCertPool()}, false},
	} {
		before := tc.config.ServerName
		err := dialAndAsk(t.Context(), &kafka.Dialer{TLS: tc.config, Resolver: resolveTo("127.0.0.1")}, tc.host+":"+port)
		if (err == nil) != tc.trusted || err != nil && wire.Retriable(err) {
			t.Errorf("%s: got %v", name, err)
		}
		if tc.config.ServerName != before {
			t.Errorf("%s: the caller's tls.Config was changed", name)
		}
	}
}

func TestPlainClientOfATLSBrokerFails(t *testing.T) {
	serverTLS, _ := selfSigned(t, "broker.test")
	if err := dialAndAsk(t.Context(), nil, wiretest.Start(t, wiretest.Script{Answer: echo, TLS: serverTLS}).Addr()); err == nil {
		t.Fatal("it connected")
	}
}

func TestResolverMayNameAPort(t *testing.T) {
	_, port, _ := net.SplitHostPort(wiretest.Start(t, wiretest.Script{Answer: echo}).Addr())
	if err := dialAndAsk(t.Context(), &kafka.Dialer{Resolver: resolveTo("127.0.0.1:" + port)}, "broker.test:"+port); err != nil {
		t.Fatal(err)
	}
}

func TestDialGivesUpOnASilentPeer(t *testing.T) {
	mute := &kafka.Dialer{Timeout: 10 * time.Millisecond, DialFunc: func(context.Context, string, string) (net.Conn, error) {
		near, _ := net.Pipe()
		return near, nil
	}}
	if _, err := wire.Dial(t.Context(), mute, "mock:1"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
}

// twoStep is a mechanism with a challenge, as SCRAM has.
type twoStep struct{ name string }

func (m twoStep) Name() string { return m.name }

func (m twoStep) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	return m, []byte("hello " + sasl.MetadataFromContext(ctx).Host), nil
}

func (twoStep) Next(_ context.Context, challenge []byte) (done bool, reply []byte, err error) {
	return string(challenge) == "welcome", append([]byte("signed "), challenge...), nil
}

func TestSASL(t *testing.T) {
	replies := map[string]string{"\x00app\x00secret": "welcome", "hello 127.0.0.1": "nonce", "signed nonce": "welcome"}
	for name, tc := range map[string]struct {
		mechanism sasl.Mechanism
		want      error
		mentions  string
	}{
		"plain":           {mechanism: plain.Mechanism{Username: "app", Password: "secret"}},
		"challenge":       {mechanism: twoStep{"TWO-STEP"}},
		"wrong password":  {plain.Mechanism{Username: "app", Password: "mistyped"}, kafka.SASLAuthenticationFailed, "who are you"},
		"wrong mechanism": {twoStep{"OTHER"}, kafka.UnsupportedSASLMechanism, "PLAIN"},
	} {
		t.Run(name, func(t *testing.T) {
			welcome := false
			server := wiretest.Start(t, wiretest.Script{Answer: func(ctx context.Context, req kmsg.Request) kmsg.Response {
				switch req := req.(type) {
				case *kmsg.SASLHandshakeRequest:
					resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: []string{"PLAIN", "TWO-STEP"}}
					if req.Mechanism == "OTHER" {
						resp.ErrorCode = int16(kafka.UnsupportedSASLMechanism)
					}
					return resp
				case *kmsg.SASLAuthenticateRequest:
					reply, ok := replies[string(req.SASLAuthBytes)]
					if !ok {
						return &kmsg.SASLAuthenticateResponse{ErrorCode: int16(kafka.SASLAuthenticationFailed), ErrorMessage: new("who are you")}
					}
					welcome = reply == "welcome"
					return &kmsg.SASLAuthenticateResponse{SASLAuthBytes: []byte(reply)}
				}
				if !welcome {
					return nil
				}
				return echo(ctx, req)
			}})
			err := dialAndAsk(t.Context(), &kafka.Dialer{SASLMechanism: tc.mechanism}, server.Addr())
			if !errors.Is(err, tc.want) {
				t.Fatalf("got %v, want %v", err, tc.want)
			}
			if err != nil && (wire.Retriable(err) || !strings.Contains(err.Error(), tc.mentions) || strings.Contains(err.Error(), "mistyped")) {
				t.Errorf("%q must be final, mention %q and keep the password to itself", err, tc.mentions)
			}
		})
	}
}

func TestSplitAddr(t *testing.T) {
	if host, port, err := wire.SplitAddr("[::1]:9092"); host != "::1" || port != 9092 || err != nil {
		t.Errorf("got %q, %d, %v", host, port, err)
	}
	for _, bad := range []string{"", "broker", "broker:", "broker:65536", "broker:-1", "broker:kafka", "tcp://broker:9092", "a:1,b:2"} {
		if _, _, err := wire.SplitAddr(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
