package outboxcontract

import (
	"context"
	"database/sql"
	"errors"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

func storeTests() []test {
	return []test{{"StoreSendsOnlyWhatItCommitsAndOnlyOnce", storeSendsOnlyWhatItCommitsAndOnlyOnce}}
}

// Store returns a store on the Fixture's database.
func (f *Fixture) Store() *sqldedup.Store {
	f.Helper()
	db, err := sql.Open(f.Driver, f.dsn) // a store needs the driver's own connections
	f.Must(err)
	f.Cleanup(func() { f.Must(db.Close()) })
	db.SetMaxOpenConns(f.MaxConns)
	db.SetMaxIdleConns(32)
	store, err := f.NewStore(f.Ctx, db, sqldedup.Config{Name: "shop"})
	f.Must(err)
	return store
}

func storeSendsOnlyWhatItCommitsAndOnlyOnce(f *Fixture) {
	f.StartRelay()
	store, refusal := f.Store(), errors.New("refused")
	do := func(id string, result error) error {
		_, err := store.Do(f.Ctx, dedup.Request{ID: id}, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			reused := Message("k", id+" before")
			f.Must(outbox.Enqueue(ctx, tx, reused))
			clear(reused.Value)
			undone := tx.Savepoint(ctx, func() error {
				f.Must(outbox.Enqueue(ctx, tx, Message("k", "written and undone")))
				_, err := tx.ExecContext(ctx, "DELETE FROM onceward_outbox_state WHERE id = 2")
				return errors.Join(err, outbox.Enqueue(ctx, tx, Message("k", "queued and undone")), refusal)
			})
			if !errors.Is(undone, refusal) {
				f.Errorf("Savepoint returned %v", undone)
			}
			return nil, errors.Join(outbox.Enqueue(ctx, tx, Message("k", id+" after")), result)
		})
		return err
	}
	f.Must(do("a", nil))
	f.Must(do("a", nil))
	if err := do("b", refusal); !errors.Is(err, refusal) {
		f.Errorf("Do returned %v", err)
	}
	f.Must(do("c", nil))
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": {"a before", "a after", "c before", "c after"}})
}
