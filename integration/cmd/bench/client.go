package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/onceward/onceward/integration/internal/service"
)

const clientRole = "client"

type task string

const (
	ourWrite   task = "our write"
	ourRead    task = "our read"
	franzWrite task = "franz-go's write"
	franzRead  task = "franz-go's read"
)

// job is work for a process that does nothing else, so that all its CPU time is the client's.
type job struct {
	Task         task
	Brokers      []string
	Topic, Group string
	Size         int
	Profile      string
	Writer       writerTuning
	Reader       readerTuning
}

// perCPUSecond does j for r on t. It counts user and system time from before the client is made until it is closed.
func (j job) perCPUSecond(ctx context.Context, t topic, r run) ([]float64, error) {
	j.Brokers, j.Topic, j.Size, j.Profile = t.addrs, t.name, r.size, r.profile
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, self, clientRole)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(encoded), &said
	service.DieWithParent(cmd)
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", j.Task, err, bytes.TrimSpace(said.Bytes()))
	}
	spent, err := time.ParseDuration(string(out))
	return perSecond(r.size, spent), err
}

func serveClient([]string) error {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	do := map[task]func(context.Context, job) error{
		ourWrite: writeByProducer, ourRead: readByFetch, franzWrite: writeByFranz, franzRead: readByFranz,
	}[j.Task]
	if do == nil {
		return fmt.Errorf("no task is called %q", j.Task)
	}
	before, err := cpuTime()
	if err != nil {
		return err
	}
	if err := profiled(j.Profile, func() error { return do(context.Background(), j) }); err != nil {
		return err
	}
	after, err := cpuTime()
	fmt.Print(after - before)
	return err
}

func cpuTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
