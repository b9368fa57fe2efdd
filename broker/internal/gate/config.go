package gate

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	minSecret = 16
	// maxUsers bounds the start, which derives each user's SCRAM keys.
	maxUsers = 1024
	// maxCredential is the longest name or password.
	maxCredential = 1024
	minMemory     = 16 << 20
	minDuration   = 100 * time.Millisecond
)

// Config is a broker.Security, which documents it. That cannot be imported from
// here, so its fields are repeated, and the conversion compiles only while they agree.
type Config Fields

// Fields is the underlying type of both.
type Fields = struct {
	TLS           *tls.Config
	Users         map[string]string
	Mechanisms    []string
	ReauthAfter   time.Duration
	ClusterSecret string

	AllowUnauthenticated    bool
	AllowCleartextPasswords bool

	MaxConnections   int
	IdleTimeout      time.Duration
	LoginTimeout     time.Duration
	MaxRequestMemory int64
}

// Placement is where the nodes of this process run.
type Placement struct {
	// Listen has the addresses that they bind.
	Listen []netip.AddrPort
	// Apart means that other nodes run in other processes.
	Apart bool
}

func (c *Config) mutualTLS() bool {
	return c.TLS != nil && c.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

// fill sets the defaults and returns every problem. None of them quotes a secret.
func (c *Config) fill(at Placement) error {
	var problems []error
	check := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, errors.New("broker.Config.Security"+problem))
		}
	}
	exposed := slices.IndexFunc(at.Listen, func(a netip.AddrPort) bool { return a.IsValid() && !a.Addr().IsLoopback() })
	if exposed >= 0 {
		check(len(c.Users) > 0 || c.mutualTLS() || c.AllowUnauthenticated, fmt.Sprintf(
			" has no authentication, and %s is not a loopback address: set Users (--users-file) or demand client certificates (--tls-client-ca), "+
				"or let anyone read, write and delete with AllowUnauthenticated (--allow-unauthenticated)", at.Listen[exposed]))
	}
	if c.TLS != nil {
		check(len(c.TLS.Certificates) > 0 || c.TLS.GetCertificate != nil || c.TLS.GetConfigForClient != nil, ".TLS has no certificate")
		check(!c.mutualTLS() || c.TLS.ClientCAs != nil, ".TLS has no ClientCAs, and would admit the holder of any public certificate")
	}

	check(len(c.Users) <= maxUsers, fmt.Sprintf(".Users has %d users, and the limit is %d", len(c.Users), maxUsers))
	for name, password := range c.Users {
		check(usable(name), fmt.Sprintf(".Users has the name %.64q, which must be 1 to %d bytes of UTF-8 without NUL", name, maxCredential))
		check(usable(password), fmt.Sprintf(".Users: the password of %.64q must be 1 to %d bytes of UTF-8 without NUL", name, maxCredential))
	}
	check(len(c.Users) > 0 || len(c.Mechanisms) == 0 && c.ReauthAfter == 0, ".Users is empty, though Mechanisms or ReauthAfter is set")
	plainIsSafe := exposed < 0 || c.TLS != nil || c.AllowCleartextPasswords
	for _, name := range c.Mechanisms {
		check(name == plain || scramHash(name) != nil, fmt.Sprintf(".Mechanisms has %q, which is none of %s, %s and %s", name, scram512, scram256, plain))
		check(name != plain || plainIsSafe, ".Mechanisms has PLAIN, which would send passwords beyond loopback in the clear: "+
			"set TLS (--tls-cert), or AllowCleartextPasswords (--allow-cleartext-passwords)")
	}
	if c.Mechanisms = slices.Clone(c.Mechanisms); len(c.Mechanisms) == 0 && len(c.Users) > 0 {
		if c.Mechanisms = []string{scram512, scram256}; plainIsSafe {
			c.Mechanisms = append(c.Mechanisms, plain)
		}
	}

	check(c.ClusterSecret != "" || !at.Apart, ".ClusterSecret is empty, and nodes in separate processes must share one")
	check(c.ClusterSecret == "" || len(c.ClusterSecret) >= minSecret, fmt.Sprintf(".ClusterSecret is too short: it must have at least %d bytes", minSecret))

	c.MaxConnections = cmp.Or(c.MaxConnections, 4096)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 10*time.Minute)
	c.LoginTimeout = cmp.Or(c.LoginTimeout, 30*time.Second)
	c.MaxRequestMemory = cmp.Or(c.MaxRequestMemory, 512<<20)
	check(c.ReauthAfter == 0 || c.ReauthAfter >= time.Second, fmt.Sprintf(".ReauthAfter is %v, and must be at least %v", c.ReauthAfter, time.Second))
	check(c.MaxConnections > 0, fmt.Sprintf(".MaxConnections is %d, and must be positive", c.MaxConnections))
	check(c.IdleTimeout >= minDuration, fmt.Sprintf(".IdleTimeout is %v, and must be at least %v", c.IdleTimeout, minDuration))
	check(c.LoginTimeout >= minDuration, fmt.Sprintf(".LoginTimeout is %v, and must be at least %v", c.LoginTimeout, minDuration))
	check(c.MaxRequestMemory >= minMemory, fmt.Sprintf(".MaxRequestMemory is %d, and must be at least %d", c.MaxRequestMemory, minMemory))
	return errors.Join(problems...)
}

func usable(credential string) bool {
	return credential != "" && len(credential) <= maxCredential && utf8.ValidString(credential) && !strings.ContainsRune(credential, 0)
}
