package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/broker"
)

func brokerCommand() *cobra.Command {
	var flags brokerFlags
	cmd := &cobra.Command{
		Use:   "broker --dir DIR",
		Short: "Run a replicated broker that speaks Kafka's protocol",
		Long: `Run a replicated broker that speaks Kafka's protocol: a whole cluster, or one node of it.

Once it serves, it prints "ready" and its addresses. On SIGTERM or Ctrl-C a node
hands its work to its peers and then stops; a second signal stops it at once.`,
		Example: `  onceward broker --dir data --nodes 3 --listen 127.0.0.1:9092
  onceward broker --dir data --node-id 1 --peers 1=127.0.0.1:9092,2=127.0.0.1:9093,3=127.0.0.1:9094`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd.Flags()); err != nil {
				return err
			}
			config, err := flags.resolve(cmd.Flags().Changed)
			if err != nil {
				return err
			}
			return runBroker(cmd, config)
		},
	}
	flags.define(cmd)
	return cmd
}

func runBroker(cmd *cobra.Command, config broker.Config) error {
	ctx := cmd.Context()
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
	select {
	case <-ctx.Done():
	case <-cluster.Failed():
	}
	return cluster.Close()
}
