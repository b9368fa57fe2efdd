package gate

import (
	"crypto/tls"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/tlstest"
)

func visit(t *testing.T, g *Gate, client *tls.Config) error {
	t.Helper()
	addr, _ := listen(t, g.Door(1, nil))
	client.ServerName = "127.0.0.1"
	conn := tls.Client(dial(t, addr), client)
	return errors.Join(echo(conn), conn.NetConn().Close())
}

func TestRenewal(t *testing.T) {
	oldCA, newCA := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	old, renewed := oldCA.Issue(t, time.Hour), newCA.Issue(t, time.Hour)
	config, err := LoadTLS(old.CertFile, old.KeyFile, oldCA.CertFile)
	must(t, err)
	g := newGate(t, Config{TLS: config})
	must(t, visit(t, g, oldCA.Client(old)))

	must(t, os.Rename(renewed.CertFile, old.CertFile))
	must(t, visit(t, g, oldCA.Client(old))) // as the key does not fit yet
	must(t, os.Rename(renewed.KeyFile, old.KeyFile))
	must(t, visit(t, g, newCA.Client(old)))

	must(t, os.Rename(newCA.CertFile, oldCA.CertFile))
	must(t, visit(t, g, newCA.Client(renewed)))
	if visit(t, g, newCA.Client(old)) == nil {
		t.Error("a client of the replaced authority got in")
	}
	must(t, os.Remove(oldCA.CertFile))
	if visit(t, g, newCA.Client(nil)) == nil {
		t.Error("without the authority's file, anyone gets in")
	}
	if _, err := LoadTLS(old.CertFile, old.KeyFile, old.KeyFile); err == nil {
		t.Error("a key was taken for an authority")
	}
}

func TestALaxerConfigForOneClientAdmitsNobody(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	own := []tls.Certificate{ca.Issue(t, time.Hour).Certificate}
	g := newGate(t, Config{TLS: &tls.Config{
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Client(nil).RootCAs,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return &tls.Config{Certificates: own}, nil },
	}})
	if visit(t, g, ca.Client(nil)) == nil {
		t.Error("a client without a certificate got in")
	}
}

func TestSettingsMadeOnALoadedConfigHold(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	own := ca.Issue(t, time.Hour)
	config, err := LoadTLS(own.CertFile, own.KeyFile, "")
	must(t, err)
	config.MinVersion = tls.VersionTLS13
	g, old := newGate(t, Config{TLS: config}), ca.Client(nil)
	must(t, visit(t, g, ca.Client(nil)))
	if old.MaxVersion = tls.VersionTLS12; visit(t, g, old) == nil {
		t.Error("a client of TLS 1.2 got in")
	}
}
