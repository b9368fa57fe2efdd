// Package service runs a server of a test's own through services.sh.
package service

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Remedy tells how to get the servers that tests share.
const Remedy = `start one with: eval "$(integration/services.sh start)"`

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
	t      testing.TB
	spec   Spec
	dir    string
	port   int
	dsn    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start returns once the server answers.
func Start(t testing.TB, spec Spec) *Process {
	t.Helper()
	p := &Process{t: t, spec: spec, dir: t.TempDir(), port: FreePort(t)}
	for name, text := range spec.Files {
		if err := os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(p.Kill)
	p.Restart()
	return p
}

// FreePort returns a port on which nothing listens.
func FreePort(t testing.TB) int {
	t.Helper()
	var err error
	for range 100 {
		port := firstPort + rand.IntN(ports)
		var listener net.Listener
		if listener, err = net.Listen("tcp", address(port)); err == nil && listener.Close() == nil {
			return port
		}
	}
	t.Fatalf("no free port: %v", err)
	return 0
}

func address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Addr is the server's host and port.
func (p *Process) Addr() string { return address(p.port) }

// DSN is the data source name or URL that reaches the server.
func (p *Process) DSN() string { return p.dsn }

// Kill sends SIGKILL, unless the server is down, and waits for its end.
func (p *Process) Kill() {
	if p.cmd == nil {
		return
	}
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Errorf("kill %s: %v", p.spec.Kind, err)
	}
	<-p.exited
	p.cmd = nil
}

// Restart kills the server if it is up, starts it on the same port with the
// data that it left, and returns once it answers.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	if err := p.launch(); err != nil {
		p.t.Fatalf("start %s: %v", p.spec.Kind, err)
	}
	Await(p.t, p.spec.Kind+" to answer", func(ctx context.Context) error {
		select {
		case <-p.exited:
			log, _ := os.ReadFile(filepath.Join(p.dir, "log.err"))
			p.t.Fatalf("%s stopped:\n%s", p.spec.Kind, log)
		default:
		}
		dsn, err := os.ReadFile(filepath.Join(p.dir, "dsn"))
		if err != nil {
			return err
		}
		p.dsn = strings.TrimSpace(string(dsn))
		return p.spec.Ping(ctx, p.dsn)
	})
}

func (p *Process) launch() error {
	script, err := findScript()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(p.dir, "log.err"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(script, append([]string{"serve", p.spec.Kind, p.dir, strconv.Itoa(p.port)}, p.spec.Options...)...)
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // A server ends by a signal, or says why in its log.
	}()
	return nil
}

// findScript looks upward from the test's folder.
func findScript() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if script, err := exec.LookPath(filepath.Join(dir, "services.sh")); err == nil {
			return script, nil
		}
	}
	return "", fmt.Errorf("no services.sh in or above %s", start)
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
