// Package tlstest makes certificates for tests.
package tlstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Identity is a certificate and its key, in memory and in PEM files that last as long as the test.
type Identity struct {
	tls.Certificate
	CertFile, KeyFile string
	// BothFile has the key and then the certificate, as Kafka's key store does.
	BothFile string
}

// NewAuthority returns an Identity that can Issue others.
func NewAuthority(tb testing.TB) *Identity {
	tb.Helper()
	return sign(tb, &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, time.Hour, nil)
}

// Issue returns an Identity for a client, or for a server on 127.0.0.1. With a negative validity it has expired.
func (id *Identity) Issue(tb testing.TB, validity time.Duration) *Identity {
	tb.Helper()
	return sign(tb, &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, validity, id)
}

// Client trusts the authority, and shows own, unless that is nil, whatever the server asks for.
func (id *Identity) Client(own *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(id.Leaf)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificate, nil }
	}
	return config
}

func sign(tb testing.TB, template *x509.Certificate, validity time.Duration, issuer *Identity) *Identity {
	tb.Helper()
	must := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().Add(validity)
	if issuer == nil {
		issuer = &Identity{Certificate: tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	dir := tb.TempDir()
	write := func(name string, content []byte) string {
		must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	id := &Identity{CertFile: write("cert.pem", certPEM), KeyFile: write("key.pem", keyPEM), BothFile: write("both.pem", append(keyPEM, certPEM...))}
	id.Certificate, err = tls.X509KeyPair(certPEM, keyPEM)
	must(err)
	return id
}
