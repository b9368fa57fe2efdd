package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/console"
)

func consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve a live page about a cluster, with /metrics and /healthz",
		Long: `Serve a live, read-only page about a cluster: its nodes, each partition's replicas, and
the groups' lag over time. Beside it are /metrics, for Prometheus, and /healthz.

It prints "console" and its URL, and runs until SIGTERM or Ctrl-C, through any outage of the cluster.`,
		Example: `  onceward console
  onceward console --brokers kafka-1:9092,kafka-2:9092 --listen 127.0.0.1:9000`,
		Args: needs(), ValidArgsFunction: cobra.NoFileCompletions,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:8080", "`HOST:PORT` to serve on; the console has no login")
	interval := cmd.Flags().Duration("interval", console.DefaultInterval, "pause between two readings of the cluster")
	client := addClientFlags(cmd)
	client.timeout, cmd.Flag("timeout").DefValue = console.DefaultTimeout, console.DefaultTimeout.String()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		brokers, dialer, err := client.resolve()
		if err != nil {
			return err
		}
		if *interval < console.MinInterval || *interval > console.MaxInterval {
			return fmt.Errorf("--interval is %v, and must be from %v to %v", *interval, console.MinInterval, console.MaxInterval)
		}
		listener, err := console.Listen(*listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer func() { _ = listener.Close() }()
		return runConsole(cmd.Context(), cmd, listener, console.Config{
			Brokers: brokers, Dialer: dialer, Interval: *interval, Timeout: client.timeout,
			Explain: explain, Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
		})
	}
	return cmd
}

// runConsole returns when ctx ends, or if listener fails.
func runConsole(ctx context.Context, cmd *cobra.Command, listener net.Listener, config console.Config) error {
	c, err := console.New(config)
	if err != nil {
		return err
	}
	if !console.OnLoopback(listener) {
		config.Logger.Warn("the console has no login: whoever reaches it sees the names and offsets of all topics, groups and clients", "address", listener.Addr())
	}
	fmt.Fprintf(cmd.OutOrStdout(), "console http://%s/\n", listener.Addr())
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return console.Serve(ctx, listener, c) })
	c.Run(ctx)
	return running.Wait()
}
