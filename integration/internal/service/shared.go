package service

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// Remedy tells how to get the servers that tests share.
const Remedy = `run a Docker engine, or start the servers with: eval "$(integration/services.sh start)"`

const keeperPackage = "github.com/onceward/onceward/integration/internal/containers/keeper"

var keepers struct {
	sync.Mutex
	failures map[string]error
	// inputs stay open until this process ends, however it ends.
	inputs []io.Closer
}

// Shared returns the DSN of the "mysql", "mariadb" or "redis" server that tests
// share. If ONCEWARD_<KIND> has none, it starts a container for the rest of the
// test binary's life, and sets that variable for the programs that tests start.
func Shared(t testing.TB, kind string) string {
	t.Helper()
	keepers.Lock()
	defer keepers.Unlock()
	variable := "ONCEWARD_" + strings.ToUpper(kind)
	if os.Getenv(variable) == "" && keepers.failures[kind] == nil {
		if keepers.failures == nil {
			keepers.failures = map[string]error{}
		}
		keepers.failures[kind] = keep(kind, variable)
	}
	if err := keepers.failures[kind]; err != nil {
		t.Fatalf("%s is not set, and no container started; %s\n%v", variable, Remedy, err)
	}
	return os.Getenv(variable)
}

// keep leaves the container to another process, so that a test package needs no
// TestMain to remove it, and finds none of testcontainers-go's goroutines leaked.
func keep(kind, variable string) error {
	cmd := exec.Command("go", "run", keeperPackage, kind)
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	var said strings.Builder
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if dsn, ok := strings.CutPrefix(lines.Text(), "dsn "); ok {
			keepers.inputs = append(keepers.inputs, in)
			return os.Setenv(variable, dsn)
		}
		fmt.Fprintln(&said, lines.Text())
	}
	return errors.Join(errors.New(said.String()), in.Close(), cmd.Wait())
}
