package sqlcontract

import (
	"errors"
	"sync"
	"testing"

	"github.com/onceward/onceward/dedup/sqldedup"
)

func schemaTests() []test {
	return []test{
		{"ExportedDDLSatisfiesTheCheck", exportedDDLSatisfiesTheCheck},
		{"StoresMayOpenAtOnce", storesMayOpenAtOnce},
		{"OtherTablesAreRefused", otherTablesAreRefused},
	}
}

func exportedDDLSatisfiesTheCheck(t *testing.T, d Database) {
	db, config := d.Open(t), sqldedup.Config{Name: "billing", ExistingTables: true}
	for range 2 { // the second would pass if the first had created anything
		_, err := d.NewStore(t.Context(), db, config)
		WantError(t, err, sqldedup.ErrSchema, "onceward_format")
	}
	for range 2 {
		for _, statement := range d.Schema {
			_, err := db.ExecContext(t.Context(), statement)
			Must(t, err)
		}
		_, err := d.NewStore(t.Context(), db, config)
		Must(t, err)
	}
}

func storesMayOpenAtOnce(t *testing.T, d Database) {
	db := d.Open(t)
	errs := make([]error, 4)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { _, errs[i] = d.NewStore(t.Context(), db, sqldedup.Config{Name: "billing"}) })
	}
	group.Wait()
	Must(t, errors.Join(errs...))
}

func otherTablesAreRefused(t *testing.T, d Database) {
	d.Reuse = nil
	f := New(t, d)
	for _, step := range []struct{ damage, mention string }{
		{"ALTER TABLE onceward_parked DROP COLUMN reason", "reason"},
		{"DROP TABLE onceward_claims", "onceward_claims"},
		// This is the popular table that accepts one order many times.
		{
			"CREATE TABLE onceward_claims (n INT, store VARBINARY(64), scope VARBINARY(255), id VARBINARY(255), PRIMARY KEY (n, id))",
			"make it PRIMARY KEY (store, scope, id)",
		},
		{"UPDATE onceward_format SET version = 99", "format 99"},
	} {
		f.Exec(step.damage)
		_, err := d.NewStore(t.Context(), f.DB, sqldedup.Config{Name: "billing"})
		WantError(t, err, sqldedup.ErrSchema, step.mention)
	}
}
