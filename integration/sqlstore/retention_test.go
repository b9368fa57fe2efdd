package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

func TestThreeInstancesPruneALargeTableUnderLoad(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, nil))
		// NOW is when the statement began.
		f.Exec("CREATE TABLE deletions (session BIGINT, began DATETIME(6))")
		f.Exec("CREATE TRIGGER note AFTER DELETE ON onceward_claims FOR EACH ROW INSERT INTO deletions VALUES (CONNECTION_ID(), NOW(6))")
		f.PruneUnderLoad(20_000)
		contract.Equal(t, "rows deleted, and whether no statement took over 1,000",
			f.Rows("SELECT SUM(n), MAX(n) <= 1000 FROM (SELECT COUNT(*) n FROM deletions GROUP BY session, began) statements"),
			[]string{"20000 1"})
	})
}

// pruneAsItClaims prunes the one old claim just before replay's own reaches the server.
func pruneAsItClaims(f *contract.Fixture, proxy *faultproxy.Proxy, replay func() error) error {
	f.Age()
	held := proxy.Arm("INSERT INTO onceward_claims", faultproxy.Hold)
	replayed := make(chan error, 1)
	go func() { replayed <- replay() }()
	<-held.Happened()
	f.WantPruned(1)
	held.Release()
	return <-replayed
}

func TestClaimPrunedAsAReplayArrivesIsNotAppliedAgain(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		fixture, run := behindProxy(t, server), contract.Dated("a1")
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
			t.Run("Handler/"+level.String(), func(t *testing.T) {
				f, proxy := fixture(t)
				h := f.Reopen(sqldedup.Config{Isolation: level}).Handler(contract.Record)
				contract.Deliver(t, h, run)
				contract.Must(t, pruneAsItClaims(f, proxy, func() error { return errors.Join(h.Handle(t.Context(), run)...) }))
				f.WantEffects("a1")
				f.WantParked("a1")
			})
			t.Run("Do/"+level.String(), func(t *testing.T) {
				f, proxy := fixture(t)
				store := f.Reopen(sqldedup.Config{Isolation: level})
				do := func() error {
					_, err := store.Do(t.Context(), contract.DatedRequest(run[0]), func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
						return nil, contract.Record(ctx, tx, run[0])
					})
					return err
				}
				contract.Must(t, do())
				contract.WantError(t, pruneAsItClaims(f, proxy, do), dedup.ErrExpired)
				f.WantEffects("a1")
			})
		}
	})
}

func TestClaimSeesAHorizonThatIsNewerThanItsSnapshot(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f, run := contract.New(t, database(server, nil)), contract.Dated("a1")
		contract.Deliver(t, f.Handler(contract.Record), run)
		f.Age()
		tx, err := f.DB.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		contract.Must(t, err)
		defer func() { contract.Must(t, tx.Rollback()) }()
		contract.Must(t, tx.QueryRow("SELECT COUNT(*) FROM effects").Scan(new(int)))
		f.WantPruned(1)
		_, err = f.Store.Claim(t.Context(), tx, contract.DatedRequest(run[0]))
		contract.WantError(t, err, dedup.ErrExpired)
	})
}

func TestResendDuringAPruneKeepsItsClaim(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f, proxy := behindProxy(t, server)(t)
		h, run := f.Store.Handler(contract.Record), contract.Dated("a1 a1")
		contract.Deliver(t, h, run[:1])
		f.Age()

		held := proxy.Arm("DELETE onceward_claims", faultproxy.Hold)
		resent := make(chan error, 1)
		go func() {
			defer held.Release()
			<-held.Happened()
			resent <- errors.Join(h.Handle(t.Context(), run[1:])...)
		}()
		f.WantPruned(0)
		contract.Must(t, <-resent)
		contract.Deliver(t, h, run[1:])
		f.WantEffects("a1")
	})
}
