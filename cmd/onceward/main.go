// Command onceward runs Onceward's broker, and works with the topics, groups and messages of that or of Kafka.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// echoTime is how long the same signal counts as a copy of the first. timeout(1), for
// one, signals both its child and the child's process group.
const echoTime = 500 * time.Millisecond

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		awaitSecond(signals, cancel)
		fmt.Fprintln(os.Stderr, "onceward: stopped at once by a second signal")
		os.Exit(1)
	}()
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "onceward:", printableLines(explain(err)))
		os.Exit(1)
	}
}

// awaitSecond calls onFirst at the first signal, and returns at the second.
func awaitSecond(signals <-chan os.Signal, onFirst func()) {
	first, at := <-signals, time.Now()
	onFirst()
	for next := range signals {
		if next != first || time.Since(at) >= echoTime {
			return
		}
	}
}

// rootCommand holds the others. They take the end of their context as a request to stop in good order.
func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "onceward",
		Short:         "Handle each message exactly once",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(brokerCommand())
	root.AddCommand(parkedCommand(), auditCommand(), doctorCommand())
	root.AddCommand(topicCommand(), groupCommand(), produceCommand(), consumeCommand())
	root.AddCommand(consoleCommand())
	return root
}
