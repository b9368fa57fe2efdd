package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

func withStock(f *contract.Fixture) *contract.Fixture {
	f.Exec("CREATE TABLE stock (sku INT PRIMARY KEY, sold INT NOT NULL)")
	f.Exec("INSERT INTO stock VALUES (1, 0), (2, 0)")
	return f
}

func sold() sqldedup.Counter {
	return sqldedup.Counter{Table: "stock", Key: []string{"sku"}, Column: "sold"}
}

// deadlock makes tx the victim of a deadlock in lock, which must ask for row 2 of stock.
func deadlock(ctx context.Context, t *testing.T, f *contract.Fixture, tx *sqldedup.Tx, lock func() error) error {
	rival, err := f.DB.BeginTx(ctx, nil)
	contract.Must(t, err)
	defer func() { contract.Must(t, rival.Rollback()) }()
	// InnoDB sacrifices the transaction that has written less.
	_, err = rival.ExecContext(ctx, "INSERT INTO effects (id) VALUES ('rival')"+strings.Repeat(",('rival')", 200))
	contract.Must(t, err)
	_, err = rival.ExecContext(ctx, "UPDATE stock SET sold = 7 WHERE sku = 2")
	contract.Must(t, err)
	_, err = tx.ExecContext(ctx, "UPDATE stock SET sold = sold + 1 WHERE sku = 1")
	contract.Must(t, err)

	waited := make(chan error)
	go func() {
		_, err := rival.ExecContext(ctx, "UPDATE stock SET sold = 7 WHERE sku = 1")
		waited <- err
	}()
	awaitLockWaits(t, f.DB, 1)
	err = lock()
	contract.Must(t, <-waited)
	contract.WantError(t, err, &mysql.MySQLError{Number: 1213})
	return err
}

func TestIgnoredDeadlockPersistsNothing(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		d := reused(t, server, nil)
		const update = "UPDATE stock SET sold = sold + 1 WHERE sku = ?"
		const read = "SELECT sku FROM stock WHERE sku >= ? ORDER BY sku FOR UPDATE"
		for name, lock := range map[string]func(context.Context, *sqldedup.Tx) error{
			"Exec": func(ctx context.Context, tx *sqldedup.Tx) error {
				_, err := tx.ExecContext(ctx, update, 2)
				return err
			},
			"Scan": func(ctx context.Context, tx *sqldedup.Tx) error {
				return tx.QueryRowContext(ctx, read, 2).Scan(new(int))
			},
			"Rows": func(ctx context.Context, tx *sqldedup.Tx) error {
				rows, err := tx.QueryContext(ctx, read, 1)
				if err != nil {
					return err
				}
				for rows.Next() {
				}
				return rows.Err()
			},
			"BufferedWrite": func(ctx context.Context, tx *sqldedup.Tx) error {
				tx.Add(sold(), 1, 2)
				return contract.Write(ctx, tx, "flushes")
			},
			"Savepoint": func(ctx context.Context, tx *sqldedup.Tx) error {
				return tx.Savepoint(ctx, func() error {
					tx.Add(sold(), 1, 2)
					return nil
				})
			},
			"Stmt": func(ctx context.Context, tx *sqldedup.Tx) error {
				stmt, err := tx.PrepareContext(ctx, update)
				if err == nil {
					_, err = stmt.ExecContext(ctx, 2)
				}
				return err
			},
		} {
			for reaction, react := range map[string]func(error) error{
				"Ignored":     func(error) error { return nil },
				"Permanent":   consumer.Permanent,
				"Unwrappable": func(err error) error { return consumer.Permanent(errors.New(err.Error())) },
			} {
				t.Run(name+reaction, func(t *testing.T) {
					f := withStock(contract.New(t, d))
					var victim error
					h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
						contract.Must(t, contract.Record(ctx, tx, m))
						if m.ID() != "b1" || victim != nil {
							return nil
						}
						victim = deadlock(ctx, t, f, tx, func() error { return lock(ctx, tx) })
						contract.Buffer(tx, "buffered-after-the-deadlock")
						if err := contract.Write(ctx, tx, "after-the-deadlock"); name != "BufferedWrite" && name != "Savepoint" {
							contract.Must(t, err)
						}
						return react(victim)
					})
					contract.Deliver(t, h, contract.Messages("a1 b1 a2"))
					contract.Equal(t, "there was a deadlock", victim != nil, true)
					f.WantEffects("a1 b1 a2")
					wantCleanPool(t, server, f.DB)
				})
			}
		}
	})
}

func TestDoThatIgnoresADeadlockKeepsOnlyItsNextValue(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f, request, calls := withStock(contract.New(t, database(server, nil))), dedup.Request{ID: "r1"}, 0
		result, err := f.Store.Do(t.Context(), request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			if calls++; calls == 1 {
				_ = deadlock(ctx, t, f, tx, func() error {
					_, err := tx.ExecContext(ctx, "UPDATE stock SET sold = 1 WHERE sku = 2")
					return err
				})
			}
			value := fmt.Sprint("call-", calls)
			return []byte(value), contract.Write(ctx, tx, value)
		})
		contract.Must(t, err)
		contract.Equal(t, "result", result, dedup.Result{Value: []byte("call-2")})
		result, err = f.Do(request, nil)
		contract.Must(t, err)
		contract.Equal(t, "result of a resend", result, dedup.Result{Duplicate: true, Value: []byte("call-2")})
		f.WantEffects("call-2")
	})
}

func TestThreeClaimersSurviveTheFirstRollingBack(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
			t.Run(level.String(), func(t *testing.T) {
				f := contract.New(t, atLevel(level, database(server, nil)))
				request := dedup.Request{ID: "r1"}
				var others sync.WaitGroup
				errs := make([]error, 2)
				_, err := f.Store.Do(t.Context(), request, func(context.Context, *sqldedup.Tx) ([]byte, error) {
					for i := range errs {
						others.Go(func() { _, errs[i] = f.Do(request, nil) })
					}
					awaitLockWaits(t, f.DB, len(errs))
					return nil, errDownstream
				})
				others.Wait()
				contract.WantError(t, err, errDownstream)
				contract.Must(t, errors.Join(errs...))
				f.WantEffects("r1")
				contract.Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 1, Duplicates: 1})
			})
		}
	})
}

// Orders lock two shared rows in either order. None asks for its second before
// both have been taken as a first, so at least one deadlock is sure.
func TestHotRowsAddUpUnderDeadlocks(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		const workers, each = 4, 60
		f := withStock(contract.New(t, database(server, nil)))
		var (
			taken     [2]atomic.Bool
			deadlocks atomic.Int64
		)
		h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			first := int(m.Key[0]) % 2
			for _, row := range []int{first, 1 - first} {
				if _, err := tx.ExecContext(ctx, "UPDATE stock SET sold = sold + 1 WHERE sku = ?", 1+row); err != nil {
					if errors.Is(err, &mysql.MySQLError{Number: 1213}) {
						deadlocks.Add(1)
					}
					return err
				}
				taken[row].Store(true)
				wait.Until(t, "both rows to be taken", taken[1-row].Load)
			}
			return nil
		})
		var group sync.WaitGroup
		for w := range workers {
			var list string
			for i := range each {
				list += fmt.Sprintf("%c%d ", 'a'+w, i)
			}
			group.Go(func() {
				for run := contract.Messages(list); len(run) > 0; {
					done, err := contract.Handle(t.Context(), h, run)
					if err != nil && !errors.Is(err, dedup.ErrUnavailable) {
						t.Errorf("a deadlock was blamed on a message: %v", err)
						return
					}
					run = run[done:]
				}
			})
		}
		group.Wait()
		var sold int
		contract.Must(t, f.DB.QueryRowContext(t.Context(), "SELECT SUM(sold) FROM stock").Scan(&sold))
		contract.Equal(t, "units sold", sold, 2*workers*each)
		contract.Equal(t, "there was a deadlock", deadlocks.Load() > 0, true)
	})
}
