package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"
)

func parkedCommand() *cobra.Command {
	cmd := parentCommand("parked", "List, retry and discard parked messages, dead letters and conflicts",
		parkedListCommand(), parkedShowCommand(), parkedRetryCommand(), parkedDiscardCommand())
	cmd.Long = `Work on the messages that were not applied: those that a dedup store has parked, its conflicts,
or the letters in a dead-letter topic. "list" gives each a REF, which names it to the other commands.`
	return cmd
}

// The states of a parked message.
const (
	stateStuck    = "stuck"    // it waits for a person
	stateRetrying = "retrying" // consumers go on trying it
	stateQueued   = "queued"   // it waits behind an earlier one of its key

	statePartial     = "partial"     // a Redis store has run some of its commands
	stateConflicting = "conflicting" // it reused an id with other content
)

// parkedMessage is a message that a store holds back, or a dead letter.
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
	// Omitted means that the store has not kept its key, value and headers.
	Omitted bool `json:"omitted,omitempty"`

	raw kafka.Message
	// seq is that of a message in an SQL store's table, and discard drops one of a finalParking.
	seq     int64
	discard func() error
}

// parking is a place where messages wait.
type parking interface {
	// each calls visit for every message that waits, until that returns an error.
	each(ctx context.Context, visit func(parkedMessage) error) error
	// canonical returns ref as each would give it, or why it cannot be one.
	canonical(ref string) (string, error)
	// resolve calls done for each message once its outcome is stored.
	resolve(ctx context.Context, r resolution, done func(ref, id string)) error
}

var errAllFound = errors.New("every message is found")

// findParked returns the messages that refs name, or an error if one of them does not wait.
func findParked(ctx context.Context, p parking, refs []string) (found []parkedMessage, err error) {
	unseen := map[string]bool{}
	for _, text := range refs {
		ref, err := p.canonical(text)
		if err != nil {
			return nil, err
		}
		unseen[ref] = true
	}
	err = p.each(ctx, func(m parkedMessage) error {
		if unseen[m.Ref] {
			found = append(found, m)
		}
		if delete(unseen, m.Ref); len(unseen) == 0 {
			return errAllFound
		}
		return nil
	})
	if errors.Is(err, errAllFound) {
		return found, nil
	} else if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("no message waits as %s, so nothing was changed; it may have been applied, retried or discarded: see onceward parked list",
		slices.Min(slices.Collect(maps.Keys(unseen))))
}
