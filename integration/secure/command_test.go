package secure_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/wait"
)

func passwordFile(t *testing.T, password string) string {
	name := filepath.Join(t.TempDir(), "password")
	must.Succeed(t, os.WriteFile(name, []byte(password+"\n"), 0o600))
	return name
}

// flags are to the command what dialer is to the libraries.
func (s site) flags(t *testing.T, mechanism string) (flags []string) {
	if s.port != saslPlain {
		flags = append(flags, "--tls-ca", s.authority.CertFile)
	}
	if s.port == mutual {
		flags = append(flags, "--tls-cert", s.client.CertFile, "--tls-key", s.client.KeyFile)
	}
	if mechanism != "" {
		flags = append(flags, "--sasl-mechanism", mechanism, "--sasl-user", user, "--sasl-password-file", passwordFile(t, password))
	}
	return flags
}

// onceward runs the command, and returns all that it printed.
func (s site) onceward(t *testing.T, stdin string, flags []string, args ...string) (string, error) {
	cmd := brokerproc.Command(wait.Context(t), append(append(args, "--brokers", s.addrs[0]), flags...)...)
	cmd.Stdin = strings.NewReader(stdin)
	said, err := cmd.CombinedOutput()
	return string(said), err
}

func tryTheCommand(t *testing.T, sites map[port]site) {
	for p, s := range sites {
		topic := s.topic(t)
		for _, mechanism := range s.mechanisms() {
			t.Run(fmt.Sprint(p, " ", mechanism), func(t *testing.T) {
				flags, line := s.flags(t, mechanism), "sent by "+t.Name()+"\n"
				if said, err := s.onceward(t, line, flags, "produce", topic); err != nil {
					t.Fatalf("produce: %v: %s", err, said)
				}
				if said, err := s.onceward(t, "", flags, "consume", topic); err != nil || strings.Count(said, line) != 1 {
					t.Errorf("consume: %v: %s", err, said)
				}
			})
		}
	}

	trust := sites[ssl].flags(t, "")
	for name, tc := range map[string]struct {
		port  port
		flags []string
		says  string
	}{
		"wrong password":   {saslPlain, []string{"--sasl-user", user, "--sasl-password-file", passwordFile(t, "barley")}, "Authentication failed"},
		"no login":         {saslSSL, trust, "give --sasl-user"},
		"needless login":   {ssl, sites[saslSSL].flags(t, "PLAIN"), "leave the --sasl flags out"},
		"no TLS":           {ssl, nil, "give --tls"},
		"untrusted broker": {ssl, []string{"--tls"}, "--tls-ca"},
		"another name":     {ssl, append([]string{"--tls-server-name", "other.example"}, trust...), "other.example"},
		"no certificate":   {mutual, trust, "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			said, err := sites[tc.port].onceward(t, "", tc.flags, "topic", "list")
			if err == nil || !strings.Contains(said, tc.says) || strings.Contains(said, "barley") {
				t.Errorf("got %v: %s, want mention of %q", err, said, tc.says)
			}
		})
	}
}
