// Package brokerproc builds the onceward command, runs "onceward broker" in real
// processes, and signals and restarts them.
package brokerproc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/onceward/onceward/integration/internal/service"
)

// secret is shared by the nodes that this process starts, unless its environment has one.
var secret = sync.OnceValue(rand.Text)

// Process is "onceward broker" with given flags, which may run many times. It
// dies with its parent. Call its methods from one goroutine at a time.
type Process struct {
	Flags []string
	// Program, if set, is run in place of the onceward command, and must act like it.
	Program string
	// Log gets standard error, and may be nil.
	Log io.Writer

	cmd    *exec.Cmd
	stdout *firstLine
	exited chan struct{}
	err    error
}

// firstLine closes done once line is whole.
type firstLine struct {
	line string
	done chan struct{}
}

func (f *firstLine) Write(p []byte) (int, error) {
	if !strings.Contains(f.line, "\n") {
		if f.line += string(p); strings.Contains(f.line, "\n") {
			close(f.done)
		}
	}
	return len(p), nil
}

// Start launches a process that is not running, and does not wait for it to serve.
func (p *Process) Start() (err error) {
	program := p.Program
	if program == "" {
		if program, err = Build(); err != nil {
			return err
		}
	}
	cmd, stdout := exec.Command(program, append([]string{"broker"}, p.Flags...)...), &firstLine{done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = stdout, p.Log
	cmd.Env = append([]string{"ONCEWARD_CLUSTER_SECRET=" + secret()}, os.Environ()...)
	service.DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.stdout, p.exited = cmd, stdout, make(chan struct{})
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return nil
}

// Ready waits until the process says that it serves and is in sync, and returns the addresses that it printed.
func (p *Process) Ready(ctx context.Context) ([]string, error) {
	select {
	case <-p.stdout.done:
		return strings.Split(strings.TrimSpace(strings.TrimPrefix(p.stdout.line, "ready")), ","), nil
	case <-p.exited:
		return nil, errors.Join(fmt.Errorf("the broker with %q ended before it was ready", p.Flags), p.err)
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for the broker with %q: %w", p.Flags, ctx.Err())
	}
}

// Pid is the process id of the present run.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited is closed once the present run has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns once the process has ended, with an error unless its exit code was 0.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Terminate sends SIGTERM and then is Wait.
func (p *Process) Terminate(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.Wait(ctx)
}

// Kill sends SIGKILL if the process runs, and waits for its end.
func (p *Process) Kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // which fails only if it has ended
		<-p.exited
	}
}
