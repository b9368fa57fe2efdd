package gate

import (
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

	mu     sync.Mutex
	tried  pem
	config *tls.Config
}

// LoadTLS is broker.LoadTLS.
func LoadTLS(certFile, keyFile, clientCAFile string) (*tls.Config, error) {
	c := &certificates{certFile: certFile, keyFile: keyFile, clientCAFile: clientCAFile}
	if err := c.refresh(); err != nil {
		return nil, err
	}
	config := c.config.Clone()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := c.refresh(); err != nil {
			slog.Warn("the broker keeps its earlier certificates", "error", err)
		}
		return c.config, nil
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
	if c.config != nil && now == c.tried {
		return nil
	}
	if c.tried = now; err != nil {
		return err
	}
	pair, err := tls.X509KeyPair([]byte(now.cert), []byte(now.key))
	if err != nil {
		return fmt.Errorf("certificate %s with key %s: %w", c.certFile, c.keyFile, err)
	}
	// A resumed session would outlast the certificates that it began with.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if c.clientCAFile != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(now.clientCA)) {
			return fmt.Errorf("%s holds no certificate in PEM form", c.clientCAFile)
		}
	}
	c.config = config
	return nil
}
