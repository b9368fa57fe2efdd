package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

func parkedListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List the messages that wait, and why", Args: needs(),
		Example: "  onceward parked list --sqlite orders.db --store billing\n  onceward parked list --dead-letters orders-dead",
	}
	f := addParkingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list := listing[parkedMessage]{
			out: f.out, heading: []string{"REF", "STATE", "ID", "KEY", "FROM", "SINCE", "REASON"},
			cells: func(m parkedMessage) []string {
				reason, _, _ := strings.Cut(m.Reason, "\n")
				return []string{m.Ref, m.State, m.ID, string(m.raw.Key), placeOf(&m.raw), instant(m.Since), reason}
			},
		}
		err := f.with(stores.Options{}, func(ctx context.Context, p parking) error { return p.each(ctx, list.add) })
		if err == nil && list.count == 0 && !f.out.json {
			fmt.Fprintln(cmd.ErrOrStderr(), "No message waits.")
		}
		return errors.Join(err, list.flush())
	}
	return cmd
}

// placeOf is a cell for where m stands in its topic.
func placeOf(m *kafka.Message) string { return fmt.Sprintf("%s/%d@%d", m.Topic, m.Partition, m.Offset) }

// instant is a cell for a time, and empty for none.
func instant(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

var errFound = errors.New("the message is found")

func parkedShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show REF", Short: "Show one message in full", Args: needs("REF")}
	valueOnly := cmd.Flags().Bool("value", false, "write only the message's value, byte for byte, to a file or a pipe")
	f := addParkingFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("value", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var found parkedMessage
		err := f.with(stores.Options{}, func(ctx context.Context, p parking) error {
			ref, err := p.canonical(args[0])
			if err != nil {
				return err
			}
			return p.each(ctx, func(m parkedMessage) error {
				if found = m; m.Ref == ref {
					return errFound
				}
				return nil
			})
		})
		switch w := cmd.OutOrStdout(); {
		case err == nil:
			return fmt.Errorf("no message waits as %s; it may have been applied, retried or discarded: see onceward parked list", args[0])
		case !errors.Is(err, errFound):
			return err
		case !*valueOnly:
			return show(f.out, found, found.draw)
		case isTerminal(w):
			_, err = fmt.Fprintln(w, printableLines(string(found.raw.Value)))
		default:
			_, err = w.Write(found.raw.Value)
		}
		return err
	}
	return cmd
}

func (m parkedMessage) draw(p *page) {
	p.row("Ref", m.Ref)
	p.row("State", m.State)
	p.row("Since", instant(m.Since))
	if m.Group != "" {
		p.row("Group", m.Group)
	} else {
		p.row("Attempts", number(m.Attempts))
	}
	p.row("ID", m.ID)
	p.row("From", placeOf(&m.raw))
	p.row("Time", instant(m.raw.Time))
	p.row("Key", string(m.raw.Key))
	for _, h := range m.raw.Headers {
		p.row("Header", h.Key+": "+string(h.Value))
	}
	for _, part := range [][2]string{{"Reason", m.Reason}, {"Value", string(m.raw.Value)}} {
		p.line("")
		p.line(part[0] + ":")
		for line := range strings.Lines(part[1]) {
			p.line("  " + strings.TrimSuffix(line, "\n"))
		}
	}
}
