package gate

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/tlstest"
)

var app = map[string]string{"app": "sesame"}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestWhatIsRefused(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	own := []tls.Certificate{ca.Issue(t, time.Hour).Certificate}
	demanding := func(auth tls.ClientAuthType) *tls.Config {
		return &tls.Config{Certificates: own, ClientAuth: auth, ClientCAs: ca.Client(nil).RootCAs}
	}
	crowd := map[string]string{}
	for i := range maxUsers + 1 {
		crowd[fmt.Sprint(i)] = "sesame"
	}
	const here, anywhere = "127.0.0.1:9092", "0.0.0.0:9092"
	for name, tc := range map[string]struct {
		listen  string
		config  Config
		problem string
	}{
		"loopback":               {here, Config{}, ""},
		"IPv6 loopback":          {"[::1]:9092", Config{}, ""},
		"all interfaces":         {anywhere, Config{}, "AllowUnauthenticated"},
		"all IPv6 interfaces":    {"[::]:9092", Config{}, "AllowUnauthenticated"},
		"one interface":          {"192.0.2.1:9092", Config{}, "192.0.2.1:9092"},
		"in so many words":       {anywhere, Config{AllowUnauthenticated: true}, ""},
		"a cluster secret alone": {anywhere, Config{ClusterSecret: "sesame, sesame, sesame"}, "AllowUnauthenticated"},
		"TLS alone":              {anywhere, Config{TLS: demanding(tls.NoClientCert)}, "AllowUnauthenticated"},
		"optional certificates":  {anywhere, Config{TLS: demanding(tls.VerifyClientCertIfGiven)}, "AllowUnauthenticated"},
		"unchecked certificates": {anywhere, Config{TLS: demanding(tls.RequireAnyClientCert)}, "AllowUnauthenticated"},
		"mutual TLS":             {anywhere, Config{TLS: demanding(tls.RequireAndVerifyClientCert)}, ""},
		"public authorities":     {here, Config{TLS: &tls.Config{Certificates: own, ClientAuth: tls.RequireAndVerifyClientCert}}, "ClientCAs"},
		"no certificate":         {here, Config{TLS: &tls.Config{}}, "no certificate"},
		"users":                  {anywhere, Config{Users: app}, ""},
		"PLAIN in the clear":     {anywhere, Config{Users: app, Mechanisms: []string{plain}}, "AllowCleartextPasswords"},
		"PLAIN allowed":          {anywhere, Config{Users: app, Mechanisms: []string{plain}, AllowCleartextPasswords: true}, ""},
		"PLAIN under TLS":        {anywhere, Config{Users: app, Mechanisms: []string{plain}, TLS: demanding(tls.NoClientCert)}, ""},
		"unknown mechanism":      {here, Config{Users: app, Mechanisms: []string{"GSSAPI"}}, "GSSAPI"},
		"mechanisms alone":       {here, Config{Mechanisms: []string{plain}}, "Users is empty"},
		"empty password":         {here, Config{Users: map[string]string{"app": ""}}, `"app"`},
		"unusable password":      {here, Config{Users: map[string]string{"app": "sesame\x00"}}, `"app"`},
		"too many users":         {here, Config{Users: crowd}, "limit is 1024"},
		"short secret":           {here, Config{ClusterSecret: "sesame"}, "16 bytes"},
		"short sessions":         {here, Config{Users: app, ReauthAfter: time.Millisecond}, "ReauthAfter"},
		"negative limit":         {here, Config{MaxConnections: -1}, "MaxConnections"},
		"little memory":          {here, Config{MaxRequestMemory: 512}, "MaxRequestMemory"},
	} {
		_, err := New(tc.config, Placement{Listen: []netip.AddrPort{netip.MustParseAddrPort(here), netip.MustParseAddrPort(tc.listen)}})
		if said := fmt.Sprint(err); (err == nil) != (tc.problem == "") || !strings.Contains(said, tc.problem) || strings.Contains(said, "sesame") {
			t.Errorf("%s: got %v, want mention of %q and of no secret", name, err, tc.problem)
		}
	}
	if _, err := New(Config{}, Placement{Apart: true}); !strings.Contains(fmt.Sprint(err), "ClusterSecret") {
		t.Errorf("nodes apart without a secret: %v", err)
	}
}

func TestPlainIsOfferedOnlyWhereItIsSafe(t *testing.T) {
	for listen, want := range map[string]bool{"127.0.0.1:0": true, "0.0.0.0:0": false} {
		g, err := New(Config{Users: app}, Placement{Listen: []netip.AddrPort{netip.MustParseAddrPort(listen)}})
		must(t, err)
		if slices.Contains(g.Mechanisms, plain) != want || (g.Login(plain) != nil) != want {
			t.Errorf("on %s it offers %v", listen, g.Mechanisms)
		}
	}
}
