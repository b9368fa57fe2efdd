// Command onceward runs Onceward's broker.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "onceward: stopped at once by a second signal")
		os.Exit(1)
	}()
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "onceward:", err)
		os.Exit(1)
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
	return root
}
