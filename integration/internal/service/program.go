package service

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// Program is a server that services.sh runs, for as long as the test binary
// lives. Call its methods from one goroutine at a time.
type Program struct {
	// Kind is a server that "services.sh serve" knows.
	Kind string
	// Dir holds its data and its log.
	Dir  string
	Port int
	// Options go on its command line.
	Options []string
	// Env is added to its environment, as NAME=VALUE.
	Env []string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start launches a server that is down, with the data that it left, and does not wait for it.
func (p *Program) Start() error {
	cmd, err := script(append([]string{"serve", p.Kind, p.Dir, strconv.Itoa(p.Port)}, p.Options...)...)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(p.Dir, "log.err"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(os.Environ(), p.Env...)
	DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Kind, err)
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // A server ends by a signal, or says why in its log.
	}()
	return nil
}

// Pid is the process id of a server that is up.
func (p *Program) Pid() int { return p.cmd.Process.Pid }

// Kill sends SIGKILL, unless the server is down, and waits for its end.
func (p *Program) Kill() error {
	if p.cmd == nil {
		return nil
	}
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("kill %s: %w", p.Kind, err)
	}
	<-p.exited
	p.cmd, p.exited = nil, nil
	return nil
}

// Crashed returns an error with the server's log if it has ended without Kill.
func (p *Program) Crashed() error {
	select {
	case <-p.exited:
		log, _ := os.ReadFile(filepath.Join(p.Dir, "log.err"))
		return fmt.Errorf("%s stopped:\n%s", p.Kind, log)
	default:
		return nil
	}
}

// KafkaClasspath names Kafka's jars, which it fetches if need be.
func KafkaClasspath() (string, error) {
	cmd, err := script("home", "kafka")
	if err != nil {
		return "", err
	}
	var said strings.Builder
	cmd.Stderr = &said
	jars, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("find Kafka: %w\n%s", err, &said)
	}
	return filepath.Join(strings.TrimSpace(string(jars)), "*"), nil
}

// script prepares a run of services.sh, which it looks for upward from the test's folder.
func script(args ...string) (*exec.Cmd, error) {
	start, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, "services.sh")); err == nil {
			return exec.Command(path, args...), nil
		}
	}
	return nil, fmt.Errorf("no services.sh in or above %s", start)
}
