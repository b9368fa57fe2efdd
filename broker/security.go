package broker

import (
	"crypto/tls"
	"time"

	"github.com/onceward/onceward/broker/internal/gate"
)

// Security says who may connect, and how much they may hold. The zero value
// admits anyone, and so allows loopback addresses only. Whoever is admitted may
// use every topic and group.
type Security struct {
	// TLS, if set, is demanded of clients. With ClientAuth set to
	// tls.RequireAndVerifyClientCert, and ClientCAs, it authenticates them too.
	// LoadTLS makes one that follows renewed files. Nodes need no certificate
	// to reach each other.
	TLS *tls.Config
	// Users maps names to passwords, and makes clients log in by SASL. It may have up to 1,024.
	Users map[string]string
	// Mechanisms are those offered, out of "SCRAM-SHA-512", "SCRAM-SHA-256" and
	// "PLAIN". The default is all, but without PLAIN beyond loopback unless TLS is set.
	Mechanisms []string
	// ReauthAfter is how long a login lasts, as Kafka's connections.max.reauth.ms.
	// It is at least a second. The default is the life of the connection.
	ReauthAfter time.Duration
	// ClusterSecret is what nodes prove to each other that they know: at least 16
	// random bytes. Nodes in separate processes need it. Those in one make their own.
	ClusterSecret string

	// AllowUnauthenticated permits listening beyond loopback with neither Users
	// nor client certificates. Anyone who reaches the port can then read, write and delete.
	AllowUnauthenticated bool
	// AllowCleartextPasswords permits PLAIN beyond loopback without TLS.
	AllowCleartextPasswords bool

	// MaxConnections is how many clients a node admits. The default is 4,096.
	MaxConnections int
	// IdleTimeout is how long a connection may go without a request or an answer.
	// The default is 10 minutes.
	IdleTimeout time.Duration
	// LoginTimeout is how long a client may take over TLS, and again over SASL.
	// The default is 30 seconds.
	LoginTimeout time.Duration
	// MaxRequestMemory is how many bytes a node holds for its clients' requests
	// and answers. The default is 512 MiB, and the least is 16 MiB.
	MaxRequestMemory int64
}

// LoadTLS returns a Security.TLS for a certificate chain and its key, in PEM
// files. If clientCAFile is not empty, clients must show a certificate from an
// authority in it. Set any other field, such as MinVersion, on the result itself
// and before Start: what is set on a Clone of it has no effect.
//
// New connections get what the files hold at the time, so renewing takes no
// restart. While they are unusable, as between writing a certificate and its
// key, the last good ones stay in force and slog.Default() gets a warning.
func LoadTLS(certFile, keyFile, clientCAFile string) (*tls.Config, error) {
	return gate.LoadTLS(certFile, keyFile, clientCAFile)
}
