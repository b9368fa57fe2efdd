// Package service finds the servers that tests share, and runs those of a test's own through services.sh.
package service

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	patience = 2 * time.Minute
	// These ports lie below those that the system gives to outgoing connections,
	// so none of those takes a killed server's port before it is back.
	firstPort, ports = 20000, 12000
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

// taken holds the ports that FindPort has returned, whose servers may be down or yet to start.
var taken sync.Map

// FreePort is FindPort for a test.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := FindPort()
	if err != nil {
		t.Fatal(err)
	}
	return port
}

// FindPort returns a port on which nothing listens, and never the same one twice.
func FindPort() (int, error) {
	err := errors.New("all that were tried are taken")
	for range 100 {
		port := firstPort + rand.IntN(ports)
		if _, again := taken.LoadOrStore(port, true); again {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", Address(port)); err == nil && listener.Close() == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port: %w", err)
}

// Address is that of a port on loopback.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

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
	Await(p.t, p.program.Kind+" to answer", func(ctx context.Context) error {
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

// Await asks until check returns nil, for a state that a server announces in no
// other way. After two minutes it fails the test with check's last error.
func Await(t testing.TB, what string, check func(ctx context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for err := check(ctx); err != nil; err = check(ctx) {
		select {
		case <-tick.C:
		case <-ctx.Done():
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}
