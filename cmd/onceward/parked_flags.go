package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/stores"
)

// parkingFlags name a parking.
type parkingFlags struct {
	cmd         *cobra.Command
	store       *storeFlags
	conflicts   bool
	deadLetters string
	client      *clientFlags
	out         *output
}

func addParkingFlags(cmd *cobra.Command) *parkingFlags {
	f := &parkingFlags{cmd: cmd, store: addStoreFlags(cmd)}
	cmd.Flags().BoolVar(&f.conflicts, "conflicts", false, "work on the store's conflicts: messages that reused an id with other content")
	cmd.Flags().StringVar(&f.deadLetters, "dead-letters", "", "work on this dead-letter `topic`, not on a store")
	f.out, f.client = addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	completeFlag(cmd, "dead-letters", f.client.completeTopics(1))
	return f
}

// with calls use on the parking that the flags name. store is nil for dead letters.
func (f *parkingFlags) with(options stores.Options, use func(ctx context.Context, p parking, store *stores.Store) error) error {
	ctx, set := f.cmd.Context(), f.cmd.Flags()
	if f.deadLetters != "" {
		if slices.ContainsFunc([]string{"mysql", "sqlite", "redis", "store", "hash-tag", "conflicts"}, set.Changed) {
			return errors.New("give either a store or --dead-letters, not both")
		}
		letters, err := openLetterParking(f.cmd, f.client, f.deadLetters)
		if err != nil {
			return err
		}
		defer letters.close()
		return use(ctx, letters, nil)
	}
	store, err := f.store.open(ctx, options)
	if errors.Is(err, errNoStore) && !f.conflicts {
		err = fmt.Errorf("%w, or else --dead-letters", err)
	}
	if err != nil {
		return err
	}
	defer store.Close()
	switch {
	case f.conflicts:
		return use(ctx, conflictParking(store), store)
	case store.Redis != nil:
		return use(ctx, partialParking(store.Redis), store)
	}
	return use(ctx, sqlParking{store.SQL}, store)
}

// find is findParked in the parking that the flags name.
func (f *parkingFlags) find(refs []string) (found []parkedMessage, err error) {
	err = f.with(stores.Options{}, func(ctx context.Context, p parking, _ *stores.Store) error {
		found, err = findParked(ctx, p, refs)
		return err
	})
	return found, err
}
