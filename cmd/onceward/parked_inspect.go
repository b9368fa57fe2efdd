package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/printable"
	"github.com/onceward/onceward/internal/stores"
)

func parkedListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List the messages that wait, and why", Args: needs(),
		Example: "  onceward parked list --sqlite orders.db --store billing\n" +
			"  onceward parked list --sqlite orders.db --store billing --conflicts\n  onceward parked list --dead-letters orders-dead",
	}
	f := addParkingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list := parkedListing(f.out)
		return f.with(stores.Options{}, func(ctx context.Context, p parking, store *stores.Store) error {
			if err := errors.Join(p.each(ctx, list.add), list.flush()); err != nil || f.out.json {
				return err
			}
			if list.count == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "No message waits.")
			}
			if store == nil || f.conflicts {
				return nil
			}
			since, err := store.FirstConflict(ctx)
			if !since.IsZero() {
				fmt.Fprintln(cmd.ErrOrStderr(), "The store also has conflicts, which were not applied: add --conflicts.")
			}
			return err
		})
	}
	return cmd
}

func parkedListing(out *output) *listing[parkedMessage] {
	return &listing[parkedMessage]{
		out: out, heading: []string{"REF", "STATE", "ID", "KEY", "FROM", "SINCE", "REASON"},
		cells: func(m parkedMessage) []string {
			reason, _, _ := strings.Cut(m.Reason, "\n")
			return []string{m.Ref, m.State, m.ID, string(m.raw.Key), placeOf(&m.raw), instant(m.Since), reason}
		},
	}
}

// placeOf is a cell for where m stands in its topic, or for the scope of a request.
func placeOf(m *kafka.Message) string {
	if m.Offset < 0 {
		return m.Topic
	}
	return fmt.Sprintf("%s/%d@%d", m.Topic, m.Partition, m.Offset)
}

func parkedShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show REF", Short: "Show one message in full, by its REF in the list", Args: needs("REF"),
		Example: "  onceward parked show 1 --sqlite orders.db --store billing --value > order.json",
	}
	valueOnly := cmd.Flags().Bool("value", false, "write only the message's value, byte for byte, to a file or a pipe")
	f := addParkingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := excludes(cmd.Flags(), "value", "json"); err != nil {
			return err
		}
		named, err := f.find(args)
		if err != nil {
			return err
		}
		switch found, w := named[0], cmd.OutOrStdout(); {
		case !*valueOnly:
			return show(f.out, found, found.draw)
		case found.Omitted:
			return fmt.Errorf("the store has not kept the value of %s: look for it in %s", found.Ref, placeOf(&found.raw))
		case isTerminal(w):
			_, err = fmt.Fprintln(w, printable.Lines(string(found.raw.Value)))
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
	} else if m.Attempts > 0 {
		p.row("Attempts", number(m.Attempts))
	}
	p.row("ID", m.ID)
	p.row("From", placeOf(&m.raw))
	p.row("Time", instant(m.raw.Time))
	p.row("Key", string(m.raw.Key))
	for _, h := range m.raw.Headers {
		p.row("Header", h.Key+": "+string(h.Value))
	}
	parts := [][2]string{{"Reason", m.Reason}, {"Value", string(m.raw.Value)}}
	if m.Omitted {
		p.row("Content", "not kept by the store")
		parts = parts[:1]
	}
	for _, part := range parts {
		p.line("")
		p.line(part[0] + ":")
		for line := range strings.Lines(part[1]) {
			p.line("  " + strings.TrimSuffix(line, "\n"))
		}
	}
}
