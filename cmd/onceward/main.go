// Command onceward runs Onceward's broker, and works with the topics, groups and messages of that or of Kafka.
//
// Each command has a file of its name, and its parts have that as a prefix, as produce_input.go does. The
// commands share the flags in client.go, store_flags.go and position.go, print through output.go, listing.go
// and progress.go, and leave their errors to explain.go. What needs no flags or terminal is in
// internal/admin, internal/deadletter, internal/doctor and internal/stores.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/printable"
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
		fmt.Fprintln(os.Stderr, "onceward:", printable.Lines(explain(err)))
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
	root := parentCommand("onceward", "Handle each message exactly once",
		brokerCommand(), consoleCommand(), topicCommand(), groupCommand(), produceCommand(), consumeCommand(),
		parkedCommand(), auditCommand(), doctorCommand())
	root.Long = `Run Onceward's broker, work with the topics, groups and messages of that or of Kafka,
and look after the dedup stores with which a service handles each message exactly once.`
	root.Example = `  onceward broker --dir data &
  onceward topic create orders --partitions 8
  echo '{"id":"o-1","customer":"c-7"}' | onceward produce orders --key-field customer --id-field id
  onceward consume orders --json`
	root.SilenceErrors, root.SilenceUsage = true, true
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd.Flags()) }
	root.SetFlagErrorFunc(explainFlag)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		refuseUnknownChildren(completion) // or a shell would be given its help to run
	}
	return root
}
