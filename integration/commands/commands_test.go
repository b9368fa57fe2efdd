// Package commands_test runs the built onceward command on Kafka, MySQL and Redis.
package commands_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/commandcontract"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func TestCommandsOnKafka(t *testing.T) {
	program, err := brokerproc.Build()
	if err != nil {
		t.Fatal(err)
	}
	cluster := kafkatest.Shared(t)
	execute := func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Success() {
			return fmt.Errorf("%w: %s", err, &stderr)
		}
		return nil
	}
	commandcontract.Run(t, commandcontract.Target{Addrs: cluster.Addrs(), Name: cluster.Name, Execute: execute})
}
