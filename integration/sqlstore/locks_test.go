package sqlstore_test

import (
	"context"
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
	"github.com/onceward/onceward/integration/internal/logbook"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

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
		var log logbook.Book
		config := sqldedup.Config{Logger: log.Logger(slog.LevelInfo)}
		first, second := f.Reopen(config).Handler(slow), f.Reopen(config).Handler(slow)
		contract.Must(t, first.Park(t.Context(), contract.Messages("a1")[0], errDownstream))
		meet := sync.OnceFunc(func() {
			defer close(resume)
			contract.Await(t, func() bool { return calls.Load() > 0 })
			awaitLockWaits(t, f.DB, 1)
		})
		f.MaintainUntil(func() bool {
			meet()
			return log.Has("no longer parked") || calls.Load() > 1
		}, first, second)
		contract.Equal(t, "calls", calls.Load(), 1)
		f.WantEffects("a1")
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
