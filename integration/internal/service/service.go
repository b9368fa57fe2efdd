// Package service finds the servers that tests share, and runs those of a test's own through services.sh.
package service

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/internal/wait"
)

// Spec describes a server.
type Spec struct {
	// Kind is a server that "services.sh serve" knows.
	Kind string
	// Files are put in the server's folder before it first starts.
	Files map[string]string
	// Options go on its command line.
	Options []string
	// Ping returns nil once the server at dsn is ready.
	Ping func(ctx context.Context, dsn string) error
}

// Process is a server on loopback with a port and a folder of its own. It is
// killed when the test ends. Call its methods from one goroutine at a time.
type Process struct {
	t       testing.TB
	ping    func(ctx context.Context, dsn string) error
	program Program
	dsn     string
}

// Start returns once the server answers.
func Start(t testing.TB, spec Spec) *Process {
	t.Helper()
	p := &Process{t: t, ping: spec.Ping, program: Program{Kind: spec.Kind, Dir: t.TempDir(), Port: FreePort(t), Options: spec.Options}}
	for name, text := range spec.Files {
		if err := os.WriteFile(filepath.Join(p.program.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(p.Kill)
	p.Restart()
	return p
}

// Addr is the server's host and port.
func (p *Process) Addr() string { return Address(p.program.Port) }

// DSN is the data source name or URL that reaches the server.
func (p *Process) DSN() string { return p.dsn }

// Kill sends SIGKILL, unless the server is down, and waits for its end.
func (p *Process) Kill() {
	if err := p.program.Kill(); err != nil {
		p.t.Error(err)
	}
}

// Restart kills the server if it is up, starts it on the same port with the
// data that it left, and returns once it answers.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	if err := p.program.Start(); err != nil {
		p.t.Fatal(err)
	}
	wait.For(p.t, p.program.Kind+" to answer", func(ctx context.Context) error {
		if err := p.program.Crashed(); err != nil {
			p.t.Fatal(err)
		}
		dsn, err := os.ReadFile(filepath.Join(p.program.Dir, "dsn"))
		if err != nil {
			return err
		}
		p.dsn = strings.TrimSpace(string(dsn))
		return p.ping(ctx, p.dsn)
	})
}
