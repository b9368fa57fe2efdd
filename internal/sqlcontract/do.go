package sqlcontract

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

var errDownstream = errors.New("the warehouse does not answer")

func doTests() []test {
	return []test{
		{"OversizedConflictIsKeptWithoutItsContent", once(oversizedConflictIsKeptWithoutItsContent)},
		{"IDsCompareAsBytes", once(idsCompareAsBytes)},
		{"OverlongIDIsRefusedByName", once(overlongIDIsRefusedByName)},
		{"PanickingCallGivesBackItsConnection", once(panickingCallGivesBackItsConnection)},
		{"ConcurrentCallsHaveOneEffect", once(concurrentCallsHaveOneEffect)},
		{"CancelledCallKeepsAllOrNothing", once(cancelledCallKeepsAllOrNothing)},
		{"TxRunsEveryKindOfStatement", once(txRunsEveryKindOfStatement)},
		{"OldConsumerCanClaimInItsOwnTransaction", once(oldConsumerCanClaimInItsOwnTransaction)},
		{"DoRefusesAParkedID", once(doRefusesAParkedID)},
	}
}

// Do records request's id through f.Store.Do, which is given value to keep.
func (f *Fixture) Do(request dedup.Request, value []byte) (dedup.Result, error) {
	return f.Store.Do(f.t.Context(), request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
		return value, Write(ctx, tx, request.ID)
	})
}

func (f *Fixture) wantFresh(request dedup.Request) {
	f.t.Helper()
	result, err := f.Do(request, nil)
	Must(f.t, err)
	Equal(f.t, fmt.Sprintf("%q, %q is a duplicate", request.Scope, request.ID), result.Duplicate, false)
}

func oversizedConflictIsKeptWithoutItsContent(t *testing.T, f *Fixture) {
	f.wantFresh(dedup.Request{ID: "r1"})
	_, err := f.Do(dedup.Request{ID: "r1", Payload: make([]byte, sqldedup.MaxKeptBytes+1)}, nil)
	WantError(t, err, dedup.ErrConflict, `"r1"`)
	c := f.conflicts()[0]
	Equal(t, "id, size and omitted", fmt.Sprintln(c.ID, len(c.Message.Value), c.Omitted), "r1 0 true\n")
}

func idsCompareAsBytes(t *testing.T, f *Fixture) {
	long := strings.Repeat("x", dedup.MaxIDBytes-1)
	ids := []string{"e", "E", "é", "e ", "e\x00", "\xff", "\xfe", "1", "01", "1.0", `'); --\?`, long + "a", long + "b"}
	for _, id := range ids {
		f.wantFresh(dedup.Request{ID: id})
		f.wantFresh(dedup.Request{Scope: id, ID: "e"})
	}
	for _, id := range ids {
		result, err := f.Do(dedup.Request{ID: id}, nil)
		Must(t, err)
		Equal(t, fmt.Sprintf("%q is a duplicate", id), result.Duplicate, true)
	}
}

func overlongIDIsRefusedByName(t *testing.T, f *Fixture) {
	_, err := f.Do(dedup.Request{ID: strings.Repeat("x", dedup.MaxIDBytes+1)}, nil)
	WantError(t, err, dedup.ErrTooLarge, "id is", "256", "255")
	f.WantEffects("")
}

func panickingCallGivesBackItsConnection(t *testing.T, f *Fixture) {
	request := dedup.Request{ID: "r1"}
	func() {
		defer func() { Equal(t, "panic", recover(), "out of range") }()
		_, _ = f.Store.Do(t.Context(), request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			Must(t, Write(ctx, tx, "panicked"))
			panic("out of range")
		})
	}()
	Equal(t, "connections in use", f.DB.Stats().InUse, 0)
	f.wantFresh(request)
	f.WantEffects("r1")
}

func concurrentCallsHaveOneEffect(t *testing.T, f *Fixture) {
	const callers = 8
	results, errs := make([]dedup.Result, callers), make([]error, callers)
	var group sync.WaitGroup
	for i := range callers {
		group.Go(func() { results[i], errs[i] = f.Do(dedup.Request{ID: "r1"}, []byte{byte(i)}) })
	}
	group.Wait()
	Must(t, errors.Join(errs...))
	f.WantEffects("r1")
	winner := int(results[0].Value[0])
	for i, result := range results {
		Equal(t, "result", result, dedup.Result{Duplicate: i != winner, Value: []byte{byte(winner)}})
	}
}

func cancelledCallKeepsAllOrNothing(t *testing.T, f *Fixture) {
	const writes = 3
	var want []string
	for step := range writes + 2 {
		for _, heeds := range []bool{true, false} {
			ctx, cancel := context.WithCancel(t.Context())
			request := dedup.Request{ID: fmt.Sprint(step, "-", heeds)}
			if step == 0 {
				cancel()
			}
			_, err := f.Store.Do(ctx, request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
				if !heeds {
					ctx = context.WithoutCancel(ctx)
				}
				for i := range writes + 1 {
					if i+1 == step {
						cancel()
					}
					if i < writes {
						if err := Write(ctx, tx, "partial"); err != nil && heeds {
							return nil, err
						}
					}
				}
				return nil, nil
			})
			cancel()
			WantError(t, err, context.Canceled)
			f.wantFresh(request)
			want = append(want, request.ID)
			Equal(t, "effects", f.Effects(), want)
		}
	}
}

func txRunsEveryKindOfStatement(t *testing.T, f *Fixture) {
	var (
		kept *sqldedup.Tx
		stmt *sql.Stmt
	)
	_, err := f.Store.Do(t.Context(), dedup.Request{ID: "r1"}, func(ctx context.Context, tx *sqldedup.Tx) (_ []byte, err error) {
		kept = tx
		stmt, err = tx.PrepareContext(ctx, "INSERT INTO effects (id) VALUES (?)")
		Must(t, err)
		_, err = stmt.ExecContext(ctx, "prepared")
		Must(t, err)
		// More texts than a transaction keeps prepared, each used twice.
		for i := range 200 {
			var sum int
			Must(t, tx.QueryRowContext(ctx, fmt.Sprintf("SELECT COUNT(*) + %d FROM effects WHERE seq > ?", i/2), 0).Scan(&sum))
			Equal(t, "sum", sum, 1+i/2)
			_, err = tx.ExecContext(ctx, fmt.Sprintf("DELETE FROM effects WHERE seq + %d < ?;", i/2), 0)
			Must(t, err)
		}
		// A statement that fails leaves the transaction usable.
		if _, err := tx.ExecContext(ctx, "INSERT INTO effects (id) VALUES (?)", nil); err == nil {
			t.Error("NULL was accepted")
		}
		Must(t, Write(ctx, tx, "direct"))
		rows, err := tx.QueryContext(ctx, "SELECT id FROM effects WHERE seq > ? ORDER BY seq", 0)
		Must(t, err)
		var last []byte
		for rows.Next() {
			Must(t, rows.Scan(&last))
		}
		Equal(t, "own write", string(last), "direct")
		return nil, rows.Err()
	})
	Must(t, err)
	if err := Write(t.Context(), kept, "late"); err == nil {
		t.Error("the Tx outlived its handler")
	}
	if _, err := stmt.ExecContext(t.Context(), "late"); err == nil {
		t.Error("the statement outlived its handler")
	}
	f.WantEffects("prepared direct")
}

func doRefusesAParkedID(t *testing.T, f *Fixture) {
	m := Messages("a1=10")[0]
	Must(t, f.Handler(Record).Park(t.Context(), m, errDownstream))
	_, err := f.Do(requestFor(m), nil)
	WantError(t, err, dedup.ErrParked)
	f.WantEffects("")
}

func oldConsumerCanClaimInItsOwnTransaction(t *testing.T, f *Fixture) {
	run := Messages("a1=10 a2=20 a1=10 a1=99")
	claim := func(m *consumer.Message, end func(*sql.Tx) error) string {
		tx, err := f.DB.BeginTx(t.Context(), nil)
		Must(t, err)
		result, err := f.Store.Claim(t.Context(), tx, requestFor(m))
		if err == nil && !result.Duplicate {
			_, err = tx.ExecContext(t.Context(), "INSERT INTO effects (id) VALUES (?)", "old-"+m.ID())
		}
		Must(t, end(tx))
		return fmt.Sprint(result.Duplicate, errors.Is(err, dedup.ErrConflict), err != nil)
	}
	commit, rollback := (*sql.Tx).Commit, (*sql.Tx).Rollback
	Equal(t, "duplicate, conflict and error",
		[]string{claim(run[0], commit), claim(run[1], rollback), claim(run[2], commit), claim(run[3], commit)},
		[]string{"false false false", "false false false", "true false false", "false true true"})
	Equal(t, "conflicts", len(f.conflicts()), 1)
	Deliver(t, f.Handler(Record), run)
	f.WantEffects("old-a1 a2")

	tx, err := f.DB.BeginTx(t.Context(), nil)
	Must(t, err)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = f.Store.Claim(ended, tx, dedup.Request{ID: "r1"})
	WantOutage(t, err)
	WantError(t, tx.Commit(), sql.ErrTxDone)
}
