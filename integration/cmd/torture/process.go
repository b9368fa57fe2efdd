package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onceward/onceward/integration/internal/service"
)

// logTail is how much of a process's log is shown when it ends unasked.
const logTail = 2000

// process is a program of the run, through all its lives. Call start, signal and
// end from one goroutine at a time.
type process struct {
	spec spec
	// toNodes and toStores are the cables by which it reaches others. inbound are
	// those by which others reach it.
	toNodes, toStores, inbound []*cable
	// crashed hears of an end that was not asked for.
	crashed func(error)
	work    atomic.Int64
	// queued is that of the last pulse.
	queued atomic.Int64
	cpu    atomic.Int64 // in nanoseconds, of the lives that have ended
	life   *life

	mu      sync.Mutex
	samples []gauges
}

type life struct {
	cmd    *exec.Cmd
	asked  atomic.Int32 // the signal by which it is to end
	exited chan struct{}
}

func (p *process) logPath() string { return filepath.Join(p.spec.Dir, p.spec.Name+".log") }

func (p *process) start() error {
	p.spec.Life++
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(p.spec)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(self)
	cmd.Args[0] = "torture " + p.spec.Name
	cmd.Env, cmd.Stderr = append(os.Environ(), specVariable+"="+string(encoded)), log
	service.DieWithParent(cmd)
	pulses, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", p.spec.Name, err)
	}
	p.life = &life{cmd: cmd, exited: make(chan struct{})}
	go p.watch(p.life, pulses, p.spec.Name, p.logPath())
	for _, c := range p.inbound {
		if err := c.plug(); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) watch(l *life, pulses io.Reader, name, logPath string) {
	defer close(l.exited)
	for decoder := json.NewDecoder(pulses); ; {
		var beat pulse
		if decoder.Decode(&beat) != nil {
			break
		}
		p.work.Add(beat.Work)
		p.queued.Store(beat.Queued)
		if beat.Gauges != nil {
			p.mu.Lock()
			p.samples = append(p.samples, *beat.Gauges)
			p.mu.Unlock()
		}
	}
	err := l.cmd.Wait()
	state := l.cmd.ProcessState
	p.cpu.Add(int64(state.UserTime() + state.SystemTime()))
	status, _ := state.Sys().(syscall.WaitStatus)
	if asked := syscall.Signal(l.asked.Load()); asked == 0 || err != nil && !status.Signaled() || status.Signaled() && status.Signal() != asked {
		log, _ := os.ReadFile(logPath)
		p.crashed(fmt.Errorf("%s ended by itself, with %v. Its log ends:\n%s", name, state, log[max(0, len(log)-logTail):]))
	}
}

func (p *process) sampleCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.samples)
}

// takeSamples returns the gauges that have come since the last call.
func (p *process) takeSamples() []gauges {
	p.mu.Lock()
	defer p.mu.Unlock()
	samples := p.samples
	p.samples = nil
	return samples
}

func (p *process) signal(sig syscall.Signal) error {
	if err := p.life.cmd.Process.Signal(sig); err != nil {
		return fmt.Errorf("signal %s: %w", p.spec.Name, err)
	}
	return nil
}

// end sends SIGKILL or SIGTERM, unless the process is down, and waits for its exit.
func (p *process) end(sig syscall.Signal) (err error) {
	l := p.life
	if l == nil {
		return nil
	}
	l.asked.Store(int32(sig))
	if err = p.signal(sig); errors.Is(err, os.ErrProcessDone) {
		err = nil // watch has told of it
	}
	select {
	case <-l.exited:
	case <-time.After(patience):
		err = fmt.Errorf("stall: %s is still running %v after the signal %q", p.spec.Name, patience, sig)
		p.crashed(err)
		_ = p.signal(dumpSignal)
		l.asked.Store(int32(syscall.SIGKILL))
		time.AfterFunc(dumpTime, func() { _ = l.cmd.Process.Kill() })
		<-l.exited
	}
	p.life = nil
	for _, c := range p.inbound {
		c.unplug()
	}
	return err
}
