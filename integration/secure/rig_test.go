// Package secure_test tries TLS and SASL: our clients and command against our broker
// and Apache Kafka, and other people's clients against our broker.
package secure_test

import (
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/internal/tlstest"
)

const user, password = "app", "sesame"

// port is a kind of listener, by Kafka's name for it.
type port string

const (
	ssl       port = "SSL"
	mutual    port = "MUTUAL"
	saslPlain port = "SASL_PLAINTEXT"
	saslSSL   port = "SASL_SSL"
)

var ports = []port{ssl, mutual, saslPlain, saslSSL}

type keys struct{ authority, server, client *tlstest.Identity }

func newKeys(t *testing.T) keys {
	authority := tlstest.NewAuthority(t)
	return keys{authority, authority.Issue(t, time.Hour), authority.Issue(t, time.Hour)}
}

// site is a secured cluster.
type site struct {
	keys
	port  port
	addrs []string
	// topic makes a new one, with one partition.
	topic func(t *testing.T) string
}

func logTo(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

func startOurs(t *testing.T, k keys, p port, reauthAfter time.Duration) site {
	t.Helper()
	var security broker.Security
	if p != saslPlain {
		var clientCA string
		if p == mutual {
			clientCA = k.authority.CertFile
		}
		config, err := broker.LoadTLS(k.server.CertFile, k.server.KeyFile, clientCA)
		must.Succeed(t, err)
		security.TLS = config
	}
	if p == saslPlain || p == saslSSL {
		security.Users, security.ReauthAfter = map[string]string{user: password}, reauthAfter
	}
	cluster, err := broker.Start(wait.Context(t), broker.Config{Dir: t.TempDir(), NoSync: true, Security: security, Logger: logTo(t)})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, cluster.Close()) })
	return site{k, p, cluster.Addrs(), func(t *testing.T) string {
		name := rand.Text()
		must.Succeed(t, cluster.CreateTopic(wait.Context(t), name, 1))
		return name
	}}
}

// mechanisms has "" for a port without SASL.
func (s site) mechanisms() []string {
	if s.port == saslPlain || s.port == saslSSL {
		return []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	}
	return []string{""}
}

func (s site) dialer(t *testing.T, mechanism string) *kafka.Dialer {
	d := &kafka.Dialer{SASLMechanism: login(t, mechanism, user, password), Timeout: time.Minute}
	if s.port == mutual {
		d.TLS = s.authority.Client(s.client)
	} else if s.port != saslPlain {
		d.TLS = s.authority.Client(nil)
	}
	return d
}

func login(t *testing.T, mechanism, name, password string) sasl.Mechanism {
	switch mechanism {
	case "":
		return nil
	case "PLAIN":
		return plain.Mechanism{Username: name, Password: password}
	}
	m, err := scram.Mechanism(map[string]scram.Algorithm{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}[mechanism], name, password)
	must.Succeed(t, err)
	return m
}
