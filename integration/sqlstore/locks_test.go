package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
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

// A retry of a parked message may hang on an outside service.
func TestHangingRetryHoldsUpNoRun(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, nil))
		hanging, healed := make(chan struct{}), make(chan struct{})
		announce := sync.OnceFunc(func() { close(hanging) })
		h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			if m.ID() == "a1" {
				announce()
				<-healed
			}
			return contract.Record(ctx, tx, m)
		})
		run := contract.Messages("a1 a2 b1")
		contract.Must(t, h.Park(t.Context(), run[0], errDownstream))
		meanwhile := sync.OnceFunc(func() {
			defer close(healed)
			<-hanging
			contract.Deliver(t, h, run[1:])
		})
		f.MaintainUntil(func() bool {
			meanwhile()
			return f.Store.Stats().Applied == 3
		}, h)
		f.WantEffects("b1 a1 a2")
	})
}

// logWatch notes whether a line with its text was logged.
type logWatch struct {
	text string
	seen atomic.Bool
}

func (w *logWatch) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		w.seen.Store(true)
	}
	return len(line), nil
}

func TestRetryThatOutlastsItsLeaseIsNotRepeated(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, nil))
		var calls atomic.Int64
		resume := make(chan struct{})
		slow := func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			calls.Add(1)
			<-resume
			return contract.Record(ctx, tx, m)
		}
		overtaken := &logWatch{text: "no longer parked"}
		config := sqldedup.Config{Logger: slog.New(slog.NewTextHandler(overtaken, nil))}
		first, second := f.Reopen(config).Handler(slow), f.Reopen(config).Handler(slow)
		contract.Must(t, first.Park(t.Context(), contract.Messages("a1")[0], errDownstream))
		meet := sync.OnceFunc(func() {
			defer close(resume)
			contract.Await(t, func() bool { return calls.Load() > 0 })
			awaitLockWaits(t, f.DB, 1)
		})
		f.MaintainUntil(func() bool {
			meet()
			return overtaken.seen.Load() || calls.Load() > 1
		}, first, second)
		contract.Equal(t, "calls", calls.Load(), 1)
		f.WantEffects("a1")
	})
}

// Orders lock shared rows in no fixed order, so their transactions deadlock often.
func TestHotRowsAddUpUnderDeadlocks(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		const workers, each = 4, 60
		f := withStock(contract.New(t, database(server, nil)))
		h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			first := int(m.Key[0]) % 2
			for _, sku := range []int{1 + first, 2 - first} {
				if _, err := tx.ExecContext(ctx, "UPDATE stock SET sold = sold + 1 WHERE sku = ?", sku); err != nil {
					return err
				}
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
	})
}

func TestLongListOfIDsWaitsForNoOtherClaim(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, func(c *mysql.Config) { c.Params = map[string]string{"innodb_lock_wait_timeout": "1"} }))
		var ids strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&ids, "a%d ", i)
		}
		run := contract.Messages(ids.String())
		h := f.Reopen(sqldedup.Config{Retention: time.Hour}).Handler(contract.RecordBuffered)
		contract.Deliver(t, h, run)
		f.Exec("UPDATE onceward_claims SET claimed_at = 1")

		rival, err := f.DB.BeginTx(t.Context(), nil)
		contract.Must(t, err)
		defer func() { contract.Must(t, rival.Rollback()) }()
		_, err = f.Store.Claim(t.Context(), rival, dedup.Request{Scope: "orders", ID: "b1"})
		contract.Must(t, err)

		contract.Deliver(t, h, run)
		contract.Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 2000, Duplicates: 2000})
		contract.Equal(t, "the run, which a collision would cut", h.Pace().MaxRun, 2048)
		pruned, err := f.Store.Prune(t.Context())
		contract.Must(t, err)
		contract.Equal(t, "pruned", pruned, 2000)
	})
}

func TestGivingBackClaimsWaitsForNoOtherInASmallTable(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, func(c *mysql.Config) { c.Params = map[string]string{"innodb_lock_wait_timeout": "1"} }))
		rival, err := f.DB.BeginTx(t.Context(), nil)
		contract.Must(t, err)
		defer func() { contract.Must(t, rival.Rollback()) }()
		_, err = f.Store.Claim(t.Context(), rival, dedup.Request{Scope: "orders", ID: "b1"})
		contract.Must(t, err)

		const ids = "a1 a22 a333 a4 a5 a6 a7 a8 a9 a10 a11 a12"
		calls := 0
		h := f.Reopen(sqldedup.Config{MaxTxTime: time.Nanosecond}).Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			calls++
			return contract.Record(ctx, tx, m)
		})
		contract.Deliver(t, h, contract.Messages(ids))
		f.WantEffects(ids)
		contract.Equal(t, "calls", calls, len(strings.Fields(ids)))
	})
}
