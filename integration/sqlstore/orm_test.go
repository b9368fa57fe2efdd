package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

// dbtx and queries have the form of what sqlc generates for database/sql.
type dbtx interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

type queries struct{ db dbtx }

func (q queries) sold(ctx context.Context, sku int) (sold int, err error) {
	err = q.db.QueryRowContext(ctx, "-- name: Sold :one\nSELECT sold FROM stock WHERE sku = ? FOR UPDATE\n", sku).Scan(&sold)
	return sold, err
}

func (q queries) setSold(ctx context.Context, sku, sold int) error {
	_, err := q.db.ExecContext(ctx, "-- name: SetSold :exec\nUPDATE stock SET sold = ? WHERE sku = ?\n", sold, sku)
	return err
}

// failOnce delivers four messages, of which one is a copy and one fails after its writes, and then all again.
func failOnce(t *testing.T, f *contract.Fixture, fn contract.Func) {
	run := contract.Messages("a1 a1 b1 a2")
	done, err := contract.Handle(t.Context(), f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if err := fn(ctx, tx, m); err != nil || m.ID() != "b1" {
			return err
		}
		return errDownstream
	}), run)
	contract.WantError(t, err, errDownstream)
	contract.Equal(t, "done", done, 2)
	contract.Deliver(t, f.Store.Handler(fn), run)
}

func TestSqlcStyleQueriesRunOnTheTx(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := withStock(contract.New(t, database(server, nil)))
		failOnce(t, f, func(ctx context.Context, tx *sqldedup.Tx, _ *consumer.Message) error {
			tx.Add(sold(), 1, 1)
			n, err := queries{tx}.sold(ctx, 1)
			return errors.Join(err, queries{tx}.setSold(ctx, 1, n*10))
		})
		contract.Equal(t, "sold", f.Rows("SELECT sold FROM stock WHERE sku = 1"), []string{"1110"})
	})
}

type purchase struct {
	ID    uint
	Name  string
	Items []item
}

type item struct {
	ID, PurchaseID uint
	SKU            string
}

func TestGORMRunsOnTheTx(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, oneConnection(database(server, nil)))
		base, err := gorm.Open(gormmysql.New(gormmysql.Config{Conn: f.DB}), &gorm.Config{Logger: logger.Discard})
		contract.Must(t, err)
		contract.Must(t, base.AutoMigrate(&purchase{}, &item{}))

		failOnce(t, f, func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			db := base.WithContext(ctx)
			db.Statement.ConnPool = tx

			p := purchase{Name: m.ID(), Items: []item{{SKU: "x"}, {SKU: "y"}}}
			contract.Must(t, db.Create(&p).Error)
			contract.Must(t, db.Model(&p.Items[1]).Update("sku", "z").Error)
			contract.WantError(t, tx.Savepoint(ctx, func() error {
				return errors.Join(db.Create(&purchase{Name: "undone"}).Error, errDownstream)
			}), errDownstream)
			contract.WantError(t, db.Transaction(func(*gorm.DB) error { return nil }), gorm.ErrInvalidTransaction)

			var found purchase
			contract.Must(t, db.Preload("Items").First(&found, p.ID).Error)
			return db.Delete(&found.Items[0]).Error
		})
		contract.Equal(t, "purchases", f.Rows("SELECT name, COALESCE(sku, '') FROM purchases p LEFT JOIN items ON purchase_id = p.id ORDER BY p.id"),
			[]string{"a1 z", "b1 z", "a2 z"})
		var count int64
		contract.Must(t, base.Model(&purchase{}).Count(&count).Error)
		contract.Equal(t, "count outside the handler", count, 3)
	})
}
