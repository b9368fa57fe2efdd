// Package commands_test runs the built onceward command on Kafka, MySQL and Redis.
package commands_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/commandcontract"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func TestCommandsOnKafka(t *testing.T) {
	_, err := brokerproc.Build() // before any test's time runs
	must.Succeed(t, err)
	cluster := kafkatest.Shared(t)
	execute := func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
		var stderr strings.Builder
		cmd := brokerproc.Command(ctx, args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Success() {
			return fmt.Errorf("%w: %s", err, &stderr)
		}
		return nil
	}
	commandcontract.Run(t, commandcontract.Target{Addrs: cluster.Addrs(), Name: cluster.Name, Execute: execute})
}
