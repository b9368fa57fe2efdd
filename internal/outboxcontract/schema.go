package outboxcontract

import (
	"errors"
	"strings"

	"github.com/onceward/onceward/producer/outbox"
)

func schemaTests() []test {
	return []test{
		{"ExportedSchemaServesExistingTables", exportedSchemaServesExistingTables},
		{"OtherFormatIsRefused", func(f *Fixture) {
			f.ExpectRefusal("UPDATE onceward_outbox_state SET version = 2", "format 2")
		}},
		{"DroppedTableIsNotCreatedAgain", func(f *Fixture) {
			f.ExpectRefusal("DROP TABLE onceward_outbox", "onceward_outbox")
		}},
		{"MissingColumnIsNamed", func(f *Fixture) {
			f.ExpectRefusal("ALTER TABLE onceward_outbox DROP COLUMN large_message", "large_message")
		}},
	}
}

// ExpectRefusal checks that after change the outbox does not open, and says why.
func (f *Fixture) ExpectRefusal(change, mention string) {
	f.Helper()
	f.Exec(change)
	_, err := f.Open(f.Ctx, f.DB, outbox.Config{})
	if !errors.Is(err, outbox.ErrSchema) || !strings.Contains(err.Error(), mention) {
		f.Errorf("after %s: got %v; want ErrSchema with %q", change, err, mention)
	}
}

func exportedSchemaServesExistingTables(f *Fixture) {
	for _, table := range []string{"onceward_outbox", "onceward_outbox_shelf", "onceward_outbox_keys", "onceward_outbox_state"} {
		f.Exec("DROP TABLE " + table)
	}
	_, err := f.Open(f.Ctx, f.DB, outbox.Config{ExistingTables: true})
	if !errors.Is(err, outbox.ErrSchema) || !strings.Contains(err.Error(), "Schema") {
		f.Errorf("without tables: %v", err)
	}
	for range 2 {
		for _, statement := range f.Schema {
			f.Exec(statement)
		}
		f.Commit(Message("k", "v"))
	}
	_, err = f.Open(f.Ctx, f.DB, outbox.Config{ExistingTables: true})
	f.Must(err)
	if n := len(f.Pending()); n != 2 {
		f.Errorf("%d messages are pending, want 2", n)
	}
}
