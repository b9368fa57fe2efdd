package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

// Each message finds a row that was changed after its transaction began, but before its first read.
func TestHandlersReadNothingStale(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		for _, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelRepeatableRead} {
			t.Run(level.String(), func(t *testing.T) {
				f := withStock(contract.New(t, atLevel(level, database(server, nil))))
				var seen []int
				read := func(ctx context.Context, tx *sqldedup.Tx) error {
					f.Exec("UPDATE stock SET sold = sold + 1 WHERE sku = 1")
					var sold int
					err := tx.QueryRowContext(ctx, "SELECT sold FROM stock WHERE sku = 1").Scan(&sold)
					seen = append(seen, sold)
					return err
				}
				h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, _ *consumer.Message) error { return read(ctx, tx) })
				contract.Deliver(t, h, contract.Messages("a1 a2 b1"))
				batch := f.Store.BatchHandler(func(ctx context.Context, tx *sqldedup.Tx, _ []*consumer.Message) error { return read(ctx, tx) })
				contract.Deliver(t, batch, contract.Messages("a1 a3 a4"))
				_, err := f.Store.Do(t.Context(), dedup.Request{ID: "r1"},
					func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) { return nil, read(ctx, tx) })
				contract.Must(t, err)
				contract.Equal(t, "what the handlers read", seen, []int{1, 2, 3, 4, 5})
			})
		}
	})
}

func TestIsolationIsAsConfiguredWhateverTheDSNSays(t *testing.T) {
	t.Parallel()
	// Only MySQL shows the level of a transaction in progress by default.
	const server = mysqltest.MySQL
	for level, want := range map[sql.IsolationLevel]string{
		sql.LevelDefault: "READ COMMITTED", sql.LevelRepeatableRead: "REPEATABLE READ", sql.LevelSerializable: "SERIALIZABLE",
	} {
		f := contract.New(t, atLevel(level, oneConnection(database(server, func(c *mysql.Config) {
			c.Params = map[string]string{"transaction_isolation": "'READ-UNCOMMITTED'"}
		}))))
		const query = `SELECT isolation_level FROM performance_schema.events_transactions_current
			WHERE thread_id = PS_CURRENT_THREAD_ID()`
		var got string
		_, err := f.Store.Do(t.Context(), dedup.Request{ID: "r1"}, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			return nil, tx.QueryRowContext(ctx, query).Scan(&got)
		})
		contract.Must(t, err)
		contract.Equal(t, "level in the handler", got, want)

		own, err := f.DB.BeginTx(t.Context(), nil)
		contract.Must(t, err)
		contract.Must(t, errors.Join(own.QueryRowContext(t.Context(), query).Scan(&got), own.Rollback()))
		contract.Equal(t, "level afterwards", got, "READ UNCOMMITTED")
	}
}
