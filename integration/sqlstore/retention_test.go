package sqlstore_test

import (
	"database/sql"
	"errors"
	"testing"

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

func TestClaimPrunedAsAReplayArrivesIsNotAppliedAgain(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		fixture := behindProxy(t, server)
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
			t.Run(level.String(), func(t *testing.T) {
				f, proxy := fixture(t)
				h, run := f.Reopen(sqldedup.Config{Isolation: level}).Handler(contract.Record), contract.Dated("a1")
				contract.Deliver(t, h, run)
				f.Age()

				held := proxy.Arm("INSERT INTO onceward_claims", faultproxy.Hold)
				replayed := make(chan error, 1)
				go func() { replayed <- errors.Join(h.Handle(t.Context(), run)...) }()
				<-held.Happened()
				f.WantPruned(1)
				held.Release()
				contract.Must(t, <-replayed)
				f.WantEffects("a1")
				f.WantParked("a1")
			})
		}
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
