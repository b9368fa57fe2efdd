package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/stores"
)

// resolution is what a person has decided about some parked messages.
type resolution struct {
	refs                  []string
	all, discard, restamp bool
	// value, if not nil, replaces that of the one message in refs.
	value []byte
}

// resolvedMessage is printed for each of them.
type resolvedMessage struct {
	Ref     string `json:"ref"`
	ID      string `json:"id"`
	Outcome string `json:"outcome"`
}

func parkedRetryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry REF... | --all", Short: "Have messages handled again",
		Long: `Have messages handled again, by the service's running consumers.

A store's message is tried as soon as it is the first of its key. A dead letter is sent
back to the partition that it came from, with the id that it had, and every group on that
topic reads it again. "onceward parked list" gives each REF.`,
		Example: `  onceward parked retry 1 --sqlite orders.db --store billing --value-file order.json
  onceward parked retry --all --dead-letters orders-dead`,
	}
	var r resolution
	set := cmd.Flags()
	set.BoolVar(&r.all, "all", false, "retry every message that waits")
	valueFile := set.String("value-file", "", "replace the value of one message in a store with the bytes of this `file`")
	set.BoolVar(&r.restamp, "restamp", false, "give a dead letter's message the present time, not its own")
	f := addParkingFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, refs []string) (err error) {
		switch r.refs = refs; {
		case r.all == (len(refs) > 0):
			return errors.New("give either the REF of each message, from onceward parked list, or --all")
		case *valueFile != "" && len(refs) != 1:
			return errors.New("--value-file is for one message: give its REF")
		case *valueFile != "":
			if r.value, err = readCorrection(*valueFile); err != nil {
				return fmt.Errorf("--value-file: %w", err)
			}
		}
		return f.resolve(r, "retried")
	}
	return cmd
}

func readCorrection(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	value, err := io.ReadAll(io.LimitReader(file, sqldedup.MaxKeptBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(value) == 0: // as after a redirection whose command failed
		return nil, fmt.Errorf("%s is empty, and would erase the message's value", name)
	case len(value) > sqldedup.MaxKeptBytes:
		return nil, fmt.Errorf("%s is %w: the limit is %d bytes", name, dedup.ErrTooLarge, sqldedup.MaxKeptBytes)
	}
	return value, nil
}

func parkedDiscardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "discard REF... --yes", Short: "Drop messages for good",
		Long: `Drop messages for good. In a store the id stays claimed, so that a redelivery is skipped,
and the messages behind it go on. A conflict leaves the list, and its content is erased.
Without --yes it only shows what it would drop.`,
		Example: "  onceward parked discard 1 2 --sqlite orders.db --store billing --yes",
	}
	yes := cmd.Flags().Bool("yes", false, "do it; this cannot be undone")
	f := addParkingFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, refs []string) error {
		if len(refs) == 0 {
			return errors.New("give the REF of each message to drop, from onceward parked list")
		}
		if *yes {
			return f.resolve(resolution{refs: refs, discard: true}, "discarded")
		}
		named, err := f.find(refs)
		list := parkedListing(f.out)
		for _, m := range named {
			err = cmp.Or(err, list.add(m))
		}
		if err := cmp.Or(err, list.flush()); err != nil {
			return err
		}
		return fmt.Errorf("nothing was changed: to drop %s for good, repeat this with --yes", counted(list.count, "message"))
	}
	return cmd
}

func (f *parkingFlags) resolve(r resolution, outcome string) error {
	return f.with(stores.Options{Write: true}, func(ctx context.Context, p parking, _ *stores.Store) error {
		var printing error
		count := 0
		err := p.resolve(ctx, r, func(ref, id string) {
			count++
			printing = cmp.Or(printing, show(f.out, resolvedMessage{ref, id, outcome}, func(p *page) {
				p.line(fmt.Sprintf("%s %s (%s)", outcome, ref, cmp.Or(id, "no id")))
			}))
		})
		if err == nil && count == 0 && !f.out.json {
			fmt.Fprintln(f.cmd.ErrOrStderr(), "No message waits.")
		}
		return errors.Join(err, printing)
	})
}
