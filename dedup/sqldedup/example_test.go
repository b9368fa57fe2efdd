package sqldedup_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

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
