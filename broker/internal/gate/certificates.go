package gate

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// pem is the content of the three files.
type pem struct{ cert, key, clientCA string }

// certificates follows files that are renewed in place.
type certificates struct {
	certFile, keyFile, clientCAFile string

	mu    sync.Mutex
	tried pem
	// These are from the last content that was usable. clientCAs is nil without a clientCAFile.
	own       []tls.Certificate
	clientCAs *x509.CertPool
}

// LoadTLS is broker.LoadTLS.
func LoadTLS(certFile, keyFile, clientCAFile string) (*tls.Config, error) {
	c := &certificates{certFile: certFile, keyFile: keyFile, clientCAFile: clientCAFile}
	if err := c.refresh(); err != nil {
		return nil, err
	}
	// A resumed session would outlast the certificates that it began with.
	config := &tls.Config{Certificates: c.own, ClientCAs: c.clientCAs, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if clientCAFile != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := c.refresh(); err != nil {
			slog.Warn("the broker keeps its earlier certificates", "error", err)
		}
		current := config.Clone() // with whatever the caller has set since
		current.Certificates, current.ClientCAs = c.own, cmp.Or(c.clientCAs, config.ClientCAs)
		return current, nil
	}
	return config, nil
}

// refresh compares content, which costs less than the handshake and, unlike a
// file's time, cannot miss a change. It reports each bad content once.
func (c *certificates) refresh() (err error) {
	read := func(name string) string {
		content, failure := os.ReadFile(name)
		err = errors.Join(err, failure)
		return string(content)
	}
	now := pem{cert: read(c.certFile), key: read(c.keyFile)}
	if c.clientCAFile != "" {
		now.clientCA = read(c.clientCAFile)
	}
	if c.own != nil && now == c.tried {
		return nil
	}
	if c.tried = now; err != nil {
		return err
	}
	pair, err := tls.X509KeyPair([]byte(now.cert), []byte(now.key))
	if err != nil {
		return fmt.Errorf("certificate %s with key %s: %w", c.certFile, c.keyFile, err)
	}
	var clientCAs *x509.CertPool
	if c.clientCAFile != "" {
		if clientCAs = x509.NewCertPool(); !clientCAs.AppendCertsFromPEM([]byte(now.clientCA)) {
			return fmt.Errorf("%s holds no certificate in PEM form", c.clientCAFile)
		}
	}
	c.own, c.clientCAs = []tls.Certificate{pair}, clientCAs
	return nil
}
