package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/console"
)

func brokerCommand() *cobra.Command {
	var flags brokerFlags
	cmd := &cobra.Command{
		Use:   "broker --dir DIR",
		Short: "Run a replicated broker that speaks Kafka's protocol",
		Long: `Run a replicated broker that speaks Kafka's protocol: a whole cluster, or one node of it.

Once it serves, it prints "ready" and its addresses. On SIGTERM or Ctrl-C a node
hands its work to its peers and then stops; a second signal stops it at once.`,
		Example: `  onceward broker --dir data --nodes 3 --listen 127.0.0.1:9092 --console 127.0.0.1:8080
  onceward broker --dir data --node-id 1 --peers 1=127.0.0.1:9092,2=127.0.0.1:9093,3=127.0.0.1:9094`,
		Args: needs(), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.resolve(cmd.Flags().Changed)
			if err != nil {
				return err
			}
			return runBroker(cmd, config, flags.console)
		},
	}
	flags.define(cmd)
	return cmd
}

func runBroker(cmd *cobra.Command, config broker.Config, consoleAddr string) (err error) {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	var listener net.Listener
	if consoleAddr != "" { // first, so that a mistake in it does not cost a start
		if listener, err = console.Listen(consoleAddr); err != nil {
			return fmt.Errorf("--console: %w", err)
		}
		defer func() { _ = listener.Close() }()
	}
	config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	collectEarly()
	cluster, err := broker.Start(ctx, config)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	if err != nil {
		return inTermsOfFlags(err)
	}
	fmt.Fprintln(cmd.OutOrStdout(), "ready", strings.Join(cluster.Addrs(), ","))
	var serving sync.WaitGroup
	if listener != nil {
		serving.Go(func() {
			if err := runConsole(ctx, cmd, listener, console.Config{Brokers: cluster.Addrs(), Dialer: cluster.Dialer(), Logger: config.Logger}); err != nil {
				config.Logger.Error("the console has stopped, and the broker goes on", "error", err)
			}
		})
	}
	select {
	case <-ctx.Done():
	case <-cluster.Failed():
	}
	stop()
	serving.Wait()
	return cluster.Close()
}
