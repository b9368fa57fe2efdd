package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/integration/internal/service"
	"github.com/onceward/onceward/integration/internal/wait"
)

// launch starts the command for a long run, and returns it with its processes
// once they are all up.
func launch(t *testing.T) (cmd *exec.Cmd, out *strings.Builder, children []int) {
	t.Helper()
	cmd, out = exec.CommandContext(t.Context(), os.Args[0], "--mode", "behind", "--backlog", "1000", "--duration", "1h"), new(strings.Builder)
	cmd.Env, cmd.Stdout = append(os.Environ(), asCommand+"=1", "TMPDIR="+t.TempDir()), out
	service.DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	wait.For(t, "three brokers and a consumer", func(context.Context) error {
		children = nil
		all, err := filepath.Glob("/proc/[0-9]*")
		for _, dir := range all {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			if _, parent := status(pid); parent != cmd.Process.Pid {
				continue
			}
			if name, _ := os.ReadFile(dir + "/cmdline"); strings.HasPrefix(string(name), "torture ") {
				children = append(children, pid)
			}
		}
		if len(children) != nodes+1 {
			err = fmt.Errorf("the children are %v", children)
		}
		return err
	})
	return cmd, out, children
}

// status gives "Z" for a process that is gone, too.
func status(pid int) (state string, parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, fields, _ := strings.Cut(string(stat), ") ")
	if _, err := fmt.Sscan(fields, &state, &parent); err != nil {
		return "Z", 0
	}
	return state, parent
}

func awaitGone(t *testing.T, children []int) {
	t.Helper()
	wait.For(t, "the processes to end", func(context.Context) error {
		for _, pid := range children {
			if state, _ := status(pid); state != "Z" {
				return fmt.Errorf("process %d is in state %s", pid, state)
			}
		}
		return nil
	})
}

func TestNoProcessOutlivesAKilledRun(t *testing.T) {
	cmd, _, children := launch(t)
	if err := syscall.Kill(children[0], syscall.SIGSTOP); err != nil {
		t.Error(err)
	}
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil {
		t.Errorf("the run was not killed: %v", err)
	}
	awaitGone(t, children)
}

func TestAProcessThatDiesUnaskedFailsTheRun(t *testing.T) {
	cmd, out, children := launch(t)
	if err := syscall.Kill(children[0], syscall.SIGKILL); err != nil {
		t.Error(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("the run ended with %v", err)
	}
	find(t, `FAILED with seed \d+: \w+ ended by itself`, out.String())
	if _, err := os.Stat(filepath.Join(find(t, `kept in (.*)`, out.String()), historyFile)); err != nil {
		t.Error(err)
	}
	awaitGone(t, children)
}
