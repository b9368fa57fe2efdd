package sqldedup_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func ExampleStore_Do() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1) // each connection to ":memory:" is a database of its own
	if _, err := db.ExecContext(ctx, "CREATE TABLE payments (number INTEGER PRIMARY KEY, cents INTEGER)"); err != nil {
		log.Fatal(err)
	}
	store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "payments"})
	if err != nil {
		log.Fatal(err)
	}

	for _, cents := range []string{"1000", "1000", "9900"} {
		request := dedup.Request{Scope: "tenant-1", ID: "order-7", Payload: []byte(cents)}
		result, err := store.Do(ctx, request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			var number int
			err := tx.QueryRowContext(ctx, "INSERT INTO payments (cents) VALUES (?) RETURNING number", cents).Scan(&number)
			return fmt.Appendf(nil, "payment %d", number), err
		})
		switch {
		case errors.Is(err, dedup.ErrConflict):
			fmt.Println(cents, "is refused")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Printf("%s is %s, duplicate: %v\n", cents, result.Value, result.Duplicate)
		}
	}
	if err := db.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 1000 is payment 1, duplicate: false
	// 1000 is payment 1, duplicate: true
	// 9900 is refused
}

func ExampleTx_Savepoint() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(ctx, `CREATE TABLE orders (id TEXT, state TEXT);
		CREATE TABLE stock (sku TEXT PRIMARY KEY, units INTEGER CHECK (units >= 0));
		INSERT INTO stock VALUES ('lamp', 1)`)
	if err != nil {
		log.Fatal(err)
	}
	store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "inventory"})
	if err != nil {
		log.Fatal(err)
	}

	orders := sqldedup.Table{Name: "orders", Columns: []string{"id", "state"}}
	units := sqldedup.Counter{Table: "stock", Key: []string{"sku"}, Column: "units"}
	for _, id := range []string{"order-7", "order-8"} {
		_, err := store.Do(ctx, dedup.Request{ID: id}, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			err := tx.Savepoint(ctx, func() error {
				tx.Insert(orders, id, "accepted")
				tx.Add(units, -1, "lamp")
				tx.AfterCommit(func() { fmt.Println(id, "is accepted") })
				return nil
			})
			if e, ok := errors.AsType[*sqlite.Error](err); !ok || e.Code() != sqlite3.SQLITE_CONSTRAINT_CHECK {
				return nil, err
			}
			tx.Insert(orders, id, "rejected")
			tx.AfterCommit(func() { fmt.Println(id, "is rejected") })
			return nil, nil
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := db.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// order-7 is accepted
	// order-8 is rejected
}
