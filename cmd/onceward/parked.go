package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/stores"
)

func parkedCommand() *cobra.Command {
	return parentCommand("parked", "List, retry and discard parked messages and dead letters",
		parkedListCommand(), parkedShowCommand(), parkedRetryCommand(), parkedDiscardCommand())
}

// The states of a parked message.
const (
	stateStuck    = "stuck"    // it waits for a person
	stateRetrying = "retrying" // consumers go on trying it
	stateQueued   = "queued"   // it waits behind an earlier one of its key
)

// parkedMessage is a message in a store's table, or a dead letter.
type parkedMessage struct {
	// Ref names it to the other commands.
	Ref      string      `json:"ref"`
	State    string      `json:"state"`
	ID       string      `json:"id"`
	Reason   string      `json:"reason"`
	Attempts int         `json:"attempts,omitempty"` // a store's
	Group    string      `json:"group,omitempty"`    // a dead letter's
	Since    time.Time   `json:"since"`
	Message  messageJSON `json:"message"`

	raw kafka.Message
}

// parking is a place where messages wait.
type parking interface {
	// each calls visit for every message that waits, until that returns an error.
	each(ctx context.Context, visit func(parkedMessage) error) error
	// canonical returns ref as each would give it, or why it cannot be one.
	canonical(ref string) (string, error)
	// resolve calls done for each message once its outcome is stored.
	resolve(ctx context.Context, r resolution, done func(ref, id string)) error
	close()
}

// parkingFlags name a parking.
type parkingFlags struct {
	cmd         *cobra.Command
	store       *storeFlags
	deadLetters string
	client      *clientFlags
	out         *output
}

func addParkingFlags(cmd *cobra.Command) *parkingFlags {
	f := &parkingFlags{cmd: cmd, store: addStoreFlags(cmd, mysqlServer, sqliteServer)}
	cmd.Flags().StringVar(&f.deadLetters, "dead-letters", "", "work on this dead-letter `topic`, not on a store")
	f.out, f.client = addOutputFlag(cmd), addClientFlags(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	completeFlag(cmd, "dead-letters", f.client.completeTopics(1))
	return f
}

// with calls use on the parking that the flags name.
func (f *parkingFlags) with(options stores.Options, use func(context.Context, parking) error) error {
	p, err := f.open(options)
	if err != nil {
		return err
	}
	defer p.close()
	return use(f.cmd.Context(), p)
}

func (f *parkingFlags) open(options stores.Options) (parking, error) {
	set := f.cmd.Flags()
	if err := refuseEmpty(set); err != nil {
		return nil, err
	}
	if f.deadLetters != "" {
		if set.Changed("mysql") || set.Changed("sqlite") || set.Changed("store") {
			return nil, errors.New("give either a store or --dead-letters, not both")
		}
		return openLetterParking(f.cmd, f.client, f.deadLetters)
	}
	store, err := f.store.open(f.cmd.Context(), options)
	if errors.Is(err, errNoStore) {
		err = fmt.Errorf("%w, or else --dead-letters", err)
	}
	if err != nil {
		return nil, err
	}
	return storeParking{store}, nil
}

var errAllFound = errors.New("every message is found")

// find calls visit for each message that refs name, and returns an error if one of them does not wait.
func (f *parkingFlags) find(refs []string, visit func(parkedMessage) error) error {
	return f.with(stores.Options{}, func(ctx context.Context, p parking) error {
		unseen := map[string]bool{}
		for _, text := range refs {
			ref, err := p.canonical(text)
			if err != nil {
				return err
			}
			unseen[ref] = true
		}
		err := p.each(ctx, func(m parkedMessage) error {
			if !unseen[m.Ref] {
				return nil
			}
			if delete(unseen, m.Ref); len(unseen) > 0 {
				return visit(m)
			}
			return cmp.Or(visit(m), errAllFound)
		})
		if errors.Is(err, errAllFound) {
			return nil
		} else if err != nil {
			return err
		}
		return fmt.Errorf("no message waits as %s; it may have been applied, retried or discarded: see onceward parked list",
			slices.Min(slices.Collect(maps.Keys(unseen))))
	})
}
