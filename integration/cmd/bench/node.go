package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/signal"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/onceward/onceward/broker"
)

// nodeRole is the first argument, as for the onceward command.
const nodeRole = "broker"

// serveNode stands in for "onceward broker", which cannot write profiles. No figure comes from it.
func serveNode(args []string) error {
	config := broker.Config{Security: broker.Security{ClusterSecret: os.Getenv("ONCEWARD_CLUSTER_SECRET")}}
	flags := flag.NewFlagSet(nodeRole, flag.ContinueOnError)
	flags.StringVar(&config.Dir, "dir", "", "")
	flags.IntVar(&config.NodeID, "node-id", 0, "")
	flags.BoolVar(&config.NoSync, "no-sync", false, "")
	peers, prefix := flags.String("peers", "", ""), flags.String("profile", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	for peer := range strings.SplitSeq(*peers, ",") {
		_, addr, _ := strings.Cut(peer, "=")
		config.Peers = append(config.Peers, addr)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	// The node is not closed: its data is about to be deleted.
	err := profiled(*prefix, func() error {
		if _, err := broker.Start(ctx, config); err != nil && ctx.Err() == nil {
			return err
		}
		<-ctx.Done()
		return nil
	})
	if err != nil {
		return err
	}
	heap, err := os.Create(*prefix + ".heap.pprof")
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(heap), heap.Close())
}
