package opscontract

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/sqlrow"
)

// Database is an empty SQL database.
type Database struct {
	DB   *sql.DB
	Open func(context.Context, *sql.DB, sqldedup.Config) (*sqldedup.Store, error)
	// Flags name it to the command.
	Flags []string
}

// Store opens the store "billing".
func (d Database) Store(t *testing.T) *sqldedup.Store {
	t.Helper()
	store, err := d.Open(t.Context(), d.DB, sqldedup.Config{Name: "billing", RetryInterval: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return store
}

// Parked takes messages out of a store's table in every way, and checks what the service then applies.
func Parked(t *testing.T, r Rig, d Database) {
	cli := r.command(t, append(d.Flags, "--store", "billing")...)
	cli.fails("none of Onceward's tables", "parked", "list")
	if _, err := d.DB.ExecContext(t.Context(), "SELECT 1 FROM onceward_format"); err == nil {
		t.Fatal("the list has created the tables")
	}

	store, mended := d.Store(t), false
	cli.fails("no store has handled a message", "parked", "list")
	_, err := d.DB.ExecContext(t.Context(), "CREATE TABLE booked (n INT, entry VARCHAR(100))")
	must(t, err)
	handler := store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if !mended && strings.HasPrefix(string(m.Value), "bad") {
			return errRefused
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO booked VALUES (?, ?)", m.Offset, m.ID()+"="+string(m.Value))
		return err
	})
	topic := r.Topic(t, 1)
	group := r.group(topic)
	const binary = "bad\x00\xff\r\n"
	r.send(t, order(topic, "a1", "a", binary), order(topic, "a2", "a", "fine"),
		order(topic, "b1", "b", "bad"), order(topic, "b2", "b", "fine"), order(topic, "b3", "b", "fine"),
		order(topic, "c1", "c", "bad"), order(topic, "", "d", "nameless"), order(topic, "e1", "e", "fine"))
	consume(t, group, handler, 8, nil)

	all := []string{"queued a2", "queued b2", "queued b3", "stuck ", "stuck a1", "stuck b1", "stuck c1"}
	refs := cli.list(all...)
	shownAsText(t, cli.ok("parked", "list"))
	shownAsText(t, cli.ok("parked", "show", refs["a1"]))
	same(t, "the value", cli.ok("parked", "show", refs["a1"], "--value"), binary)
	same(t, "the reason", decodeLines[waiting](t, cli.ok("parked", "show", refs["b1"], "--json"))[0].Reason, errRefused.Error())

	correction := filepath.Join(t.TempDir(), "value")
	must(t, os.WriteFile(correction, nil, 0o600))
	cli.fails("would erase", "parked", "retry", refs["a1"], "--value-file", correction)
	must(t, os.WriteFile(correction, []byte("\xff\xfec\x00"), 0o600))
	cli.fails("byte order mark", "parked", "retry", refs["a1"], "--value-file", correction)
	cli.fails(`give one of ["billing"]`, "parked", "list", "--store", "biling")
	cli.fails("no message waits as 999", "parked", "show", "999")
	cli.fails("nothing was changed", "parked", "discard", refs["a1"], "999", "--yes")
	cli.fails("names no parked message", "parked", "discard", refs["a1"], "a2", "--yes")
	cli.fails("give either the REF", "parked", "retry")
	if shown := cli.fails("drop 2 messages", "parked", "discard", refs["c1"], refs["b2"]); strings.Count(shown, "\n") != 3 || !strings.Contains(shown, " b2 ") {
		t.Errorf("a discard without --yes shows\n%s", shown)
	}
	cli.list(all...)

	must(t, os.WriteFile(correction, []byte("corrected"), 0o600))
	cli.ok("parked", "retry", refs["a1"], "--value-file", correction)
	// Were b1 to go first, a running consumer could apply b2.
	same(t, "the discards", cli.ok("parked", "discard", refs["b1"], refs["b2"], "--yes"), "discarded "+refs["b2"]+" (b2)\ndiscarded "+refs["b1"]+" (b1)\n")
	cli.fails("may have been applied", "parked", "retry", "--all")
	cli.list("queued a2", "retrying a1", "retrying b3", "retrying c1", "stuck ")
	cli.ok("parked", "discard", refs[""], "--yes")

	mended = true
	consume(t, group, handler, 8, func() bool {
		w, err := store.Waiting(t.Context())
		return err == nil && w.Messages == 0
	})
	cli.list()
	var booked []string
	must(t, sqlrow.Each(t.Context(), d.DB, "SELECT entry FROM booked ORDER BY n", func(rows *sql.Rows) error {
		booked = append(booked, "")
		return rows.Scan(&booked[len(booked)-1])
	}))
	same(t, "the bookings", booked, []string{"a1=corrected", "a2=fine", "b3=fine", "c1=bad", "e1=fine"})
}
