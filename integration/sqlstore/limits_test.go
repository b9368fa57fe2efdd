package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

// Any of these would commit the claims of a2 and b1, and the failure would then lose them.
func TestHandlerCannotCommitEarly(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, func(c *mysql.Config) { c.MultiStatements = true }))
		f.Exec("CREATE PROCEDURE settle() COMMIT")
		run := contract.Messages("a1 a2 b1")
		for _, statement := range []string{"COMMIT", "TRUNCATE effects", "CALL settle()", "DO 1; BEGIN", "SET autocommit = 1"} {
			h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, _ *consumer.Message) error {
				_, execErr := tx.ExecContext(ctx, statement)
				rows, queryErr := tx.QueryContext(ctx, statement)
				if queryErr == nil {
					queryErr = errors.Join(rows.Close(), rows.Err())
				}
				_, prepareErr := tx.PrepareContext(ctx, statement)
				for _, err := range []error{execErr, queryErr, prepareErr, tx.QueryRowContext(ctx, statement).Scan()} {
					contract.WantError(t, err, sqldedup.ErrStatementRefused)
				}
				return errDownstream
			})
			_, err := contract.Handle(t.Context(), h, run)
			contract.WantError(t, err, errDownstream)
		}
		contract.Deliver(t, f.Store.Handler(contract.Record), run)
		f.WantEffects("a1 a2 b1")
	})
}

func TestProceduresCanBeAllowed(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, nil))
		f.Exec("CREATE PROCEDURE record(what BLOB) INSERT INTO effects (id) VALUES (what)")
		h := f.Reopen(sqldedup.Config{AllowProcedures: true}).Handler(
			func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				_, err := tx.ExecContext(ctx, "CALL record(?)", m.ID())
				return err
			})
		contract.Deliver(t, h, contract.Messages("a1 a2 a1"))
		f.WantEffects("a1 a2")
	})
}

// If these passed for outages, the message would come back for ever without counting an attempt.
func TestHandlerThatBreaksItsConnectionIsBlamed(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		for name, spoil := range map[string]func(context.Context, *sqldedup.Tx) error{
			"RowsLeftOpen": func(ctx context.Context, tx *sqldedup.Tx) error {
				rows, err := tx.QueryContext(ctx, "SELECT 1 UNION SELECT 2")
				if err != nil {
					return err
				}
				return rows.Err()
			},
			"StatementAmidRows": func(ctx context.Context, tx *sqldedup.Tx) error {
				rows, err := tx.QueryContext(ctx, "SELECT REPEAT('x', 100000) UNION ALL SELECT REPEAT('y', 100000)")
				if err != nil {
					return err
				}
				_, err = tx.ExecContext(ctx, "DO 1")
				return errors.Join(err, rows.Err())
			},
		} {
			t.Run(name, func(t *testing.T) {
				f := contract.New(t, oneConnection(database(server, nil)))
				h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
					if err := contract.Record(ctx, tx, m); err != nil || m.ID() != "b1" {
						return err
					}
					return spoil(ctx, tx)
				})
				done, err := contract.Handle(t.Context(), h, contract.Messages("a1 a2 b1 a3"))
				if done != 2 || err == nil || errors.Is(err, dedup.ErrUnavailable) {
					t.Fatalf("got %d done and %v, want b1 blamed", done, err)
				}
				f.WantEffects("a1 a2")
				wantCleanPool(t, server, f.DB)
			})
		}
	})
}

func TestPoolWithoutAutocommitIsRefused(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		db := database(server, func(c *mysql.Config) { c.Params = map[string]string{"autocommit": "0"} }).Open(t)
		_, err := sqldedup.MySQL(t.Context(), db, sqldedup.Config{Name: "billing"})
		if !strings.Contains(fmt.Sprint(err), "autocommit=1") {
			t.Fatalf("got %v, want the setting named", err)
		}
	})
}

func TestLargestMessageCanBeParkedAndRetried(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		for _, interpolate := range []bool{false, true} {
			f := contract.New(t, database(server, func(c *mysql.Config) { c.InterpolateParams = interpolate }))
			m := contract.Messages("a1")[0]
			m.Value = make([]byte, sqldedup.MaxKeptBytes+1)
			h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				return contract.Write(ctx, tx, fmt.Sprint(len(m.Value)))
			})
			err := h.Park(t.Context(), m, errDownstream)
			contract.WantError(t, err, consumer.ErrCannotPark)
			limit, err := strconv.Atoi(err.Error()[strings.LastIndex(err.Error(), " ")+1:])
			contract.Must(t, err)
			contract.Equal(t, "the limit is lowered", limit < sqldedup.MaxKeptBytes, server == mysqltest.MariaDB)
			m.Value = m.Value[:limit-len(m.Key)]
			contract.Must(t, h.Park(t.Context(), m, errDownstream))
			f.MaintainUntil(func() bool { return f.Store.Stats().Applied == 1 }, h)
			f.WantEffects(fmt.Sprint(len(m.Value)))
		}
	})
}

func TestHandlerLeavesTheLastConnectionsToOthers(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		const limit, taken = 40, 30
		var config *mysql.Config
		f := contract.New(t, database(server, func(c *mysql.Config) { config = c.Clone() }))
		config = mysqltest.User(t, config, "ALL")
		f.Exec(fmt.Sprintf("ALTER USER %s WITH MAX_USER_CONNECTIONS %d", config.User, limit))
		others, db := mysqltest.Open(t, config), mysqltest.Open(t, config)
		for range taken {
			conn, err := others.Conn(t.Context())
			contract.Must(t, err)
			defer func() { contract.Must(t, conn.Close()) }()
		}
		db.SetMaxIdleConns(limit)
		store, err := sqldedup.MySQL(t.Context(), db, sqldedup.Config{Name: "billing", Logger: slog.New(slog.DiscardHandler)})
		contract.Must(t, err)
		h := store.Handler(func(ctx context.Context, tx *sqldedup.Tx, _ *consumer.Message) error {
			_, err := tx.ExecContext(ctx, "DO SLEEP(0.05)")
			return err
		})

		results, busy := make(chan error), 0
		for next := 0; next < 80 || busy > 0; busy-- {
			for ; next < 80 && busy < h.Pace().Workers; next, busy = next+1, busy+1 {
				run := contract.Messages(fmt.Sprint("a", next))
				go func() { results <- errors.Join(h.Handle(t.Context(), run)...) }()
			}
			err = errors.Join(err, <-results)
		}
		contract.Must(t, err)
		if open := db.Stats().OpenConnections; open >= limit-taken {
			t.Errorf("the handler took all %d connections that were left", open)
		}
	})
}
