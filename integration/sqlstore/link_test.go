package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

// commit is the statement behind its command byte, which READ-COMMITTED does not match.
const commit = "\x03COMMIT"

var errDownstream = errors.New("the warehouse does not answer")

// behindProxy returns a function that makes a Fixture whose link can be cut, for one subtest after another.
func behindProxy(t *testing.T, server mysqltest.Server) func(*testing.T) (*contract.Fixture, *faultproxy.Proxy) {
	var (
		current *testing.T
		proxy   *faultproxy.Proxy
	)
	d := reused(t, server, func(config *mysql.Config) {
		proxy = faultproxy.New(current, config.Addr)
		config.Addr = proxy.Addr()
	})
	return func(t *testing.T) (*contract.Fixture, *faultproxy.Proxy) {
		current = t
		f := contract.New(t, d)
		return f, proxy
	}
}

// awaitLockWaits returns once so many transactions wait for a lock in db's database.
func awaitLockWaits(t *testing.T, db *sql.DB, want int) {
	t.Helper()
	var name, version string
	contract.Must(t, db.QueryRowContext(t.Context(), "SELECT DATABASE(), VERSION()").Scan(&name, &version))
	contract.Await(t, func() bool {
		// MariaDB's tables of locks are a cache that steady polling keeps from being refreshed.
		if strings.Contains(version, "MariaDB") {
			var status string
			contract.Must(t, db.QueryRowContext(t.Context(), "SHOW ENGINE INNODB STATUS").Scan(new(string), new(string), &status))
			_, transactions, _ := strings.Cut(status, "\nTRANSACTIONS\n")
			return len(regexp.MustCompile("(?m)`"+name+"`.* waiting$").FindAllString(transactions, -1)) >= want
		}
		var waiting int
		contract.Must(t, db.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM performance_schema.data_locks
			WHERE object_schema = DATABASE() AND lock_status = 'WAITING'`).Scan(&waiting))
		return waiting >= want
	})
}

func TestLinkCutAroundCommitHasOneEffect(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		fixture := behindProxy(t, server)
		for name, action := range map[string]faultproxy.Action{"Before": faultproxy.CutBefore, "After": faultproxy.CutAfter} {
			t.Run(name, func(t *testing.T) {
				f, proxy := fixture(t)
				h := f.Store.Handler(contract.Record)

				proxy.Arm(commit, action)
				contract.Deliver(t, h, contract.Messages("a1 a2 a1=99 b1"))

				proxy.Arm(commit, action)
				contract.Deliver(t, h, contract.Messages("a1 a2=99"))

				proxy.Arm(commit, action)
				result, err := f.Do(dedup.Request{ID: "r1"}, []byte("receipt"))
				contract.Must(t, err)
				contract.Equal(t, "result", result, dedup.Result{Value: []byte("receipt")})

				proxy.Arm(commit, action)
				contract.Must(t, h.Park(t.Context(), contract.Messages("c1")[0], errDownstream))
				f.WantParked("c1")

				proxy.Arm(commit, action)
				f.MaintainUntil(func() bool { return f.Store.Stats().Applied == 5 }, h)
				f.WantParked("")
				f.WantEffects("a1 a2 b1 r1 c1")
				contract.Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 5, Duplicates: 1, Conflicts: 2, Parked: 1})
			})
		}
	})
}

func TestLinkCutAroundCommitRepeatsNoCallHookOrDecision(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		fixture := behindProxy(t, server)
		for name, action := range map[string]faultproxy.Action{"Before": faultproxy.CutBefore, "After": faultproxy.CutAfter} {
			t.Run(name, func(t *testing.T) {
				f, proxy := fixture(t)
				var calls, hooks int
				h := f.Store.EffectHandler(func(context.Context, sqldedup.Effect, *consumer.Message) ([]byte, error) {
					calls++
					proxy.Arm(commit, action)
					return []byte("receipt"), nil
				}, func(_ context.Context, tx *sqldedup.Tx, _ *consumer.Message, result []byte) error {
					contract.Buffer(tx, result)
					tx.AfterCommit(func() { hooks++ })
					return nil
				})
				proxy.Arm(commit, action)
				contract.Deliver(t, h, contract.Messages("a1"))
				f.WantEffects("receipt")
				contract.Equal(t, "calls and hooks", []int{calls, hooks}, []int{1, 1})

				contract.Must(t, h.Park(t.Context(), contract.Messages("b1")[0], errDownstream))
				seq := f.SeqOf("b1")
				proxy.Arm(commit, action)
				contract.Must(t, f.Store.Discard(t.Context(), seq))
				f.WantParked("")
			})
		}
	})
}

func TestCommitThatArrivesAfterTheCutHasOneEffect(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f, proxy := behindProxy(t, server)(t)
		late := proxy.Arm(commit, faultproxy.CutAndHold)
		var (
			result dedup.Result
			err    error
			call   sync.WaitGroup
		)
		call.Go(func() { result, err = f.Do(dedup.Request{ID: "r1"}, nil) })
		awaitLockWaits(t, f.DB, 1)
		late.Release()
		call.Wait()
		contract.Must(t, err)
		contract.Equal(t, "duplicate", result.Duplicate, false)
		f.WantEffects("r1")
	})
}

func TestUnansweredCommitIsAnUnknownOutcome(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f, proxy := behindProxy(t, server)(t)
		held := proxy.Arm(commit, faultproxy.Hold)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-held.Happened()
			cancel()
		}()
		request := dedup.Request{ID: "r1"}
		_, err := f.Store.Do(ctx, request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			return []byte("receipt"), contract.Write(ctx, tx, "r1")
		})
		contract.WantOutage(t, err)
		contract.WantError(t, err, dedup.ErrOutcomeUnknown)

		held.Release()
		result, err := f.Do(request, nil)
		contract.Must(t, err)
		contract.Equal(t, "result", result, dedup.Result{Duplicate: true, Value: []byte("receipt")})
		f.WantEffects("r1")
	})
}

func TestLinkCutAtEachStatementHasOneEffect(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		fixture := behindProxy(t, server)
		for _, statement := range []string{
			"SET autocommit = 0", "START TRANSACTION", "INSERT INTO onceward_claims", "SELECT id, fingerprint",
			"SELECT scope, message_time", "SELECT key_hash", "INSERT INTO effects",
			"information_schema.columns", "INSERT INTO `effects`", "SAVEPOINT onceward", "RELEASE SAVEPOINT", "SELECT 1 FROM onceward_claims", "INSERT INTO onceward_conflicts",
			"UPDATE onceward_claims", "INSERT INTO onceward_parked_keys", "INSERT INTO onceward_parked ", "SET autocommit = 1",
		} {
			t.Run(statement, func(t *testing.T) {
				f, proxy := fixture(t)
				// A handler that takes every error for permanent must not get a message parked by a cut.
				h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
					if m.ID() == "a2" {
						return consumer.Permanent(tx.Savepoint(ctx, func() error { return contract.RecordBuffered(ctx, tx, m) }))
					}
					return consumer.Permanent(contract.Record(ctx, tx, m))
				})
				run := contract.Messages("p1 a1 a1=99 p2 a2")
				contract.Must(t, h.Park(t.Context(), run[0], errDownstream))

				proxy.Arm(statement, faultproxy.CutAfter)
				done, err := contract.Handle(t.Context(), h, run)
				if err != nil {
					contract.WantOutage(t, err)
				}
				contract.Deliver(t, h, run[done:])
				f.WantEffects("a1 a2")
				f.WantParked("p1 p2")
				wantCleanPool(t, server, f.DB)
			})
		}
	})
}

func TestOutageBlamesNoMessageAndEndsNoMaintenance(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f, proxy := behindProxy(t, server)(t)
		var outage sync.Once
		h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			outage.Do(proxy.Down)
			return contract.Record(ctx, tx, m)
		})
		run := contract.Messages("p1 a1")
		contract.Must(t, h.Park(t.Context(), run[0], errDownstream))
		_, err := contract.Handle(t.Context(), h, run[1:])
		contract.WantOutage(t, err)

		proxy.Up()
		contract.Await(t, func() bool { return f.DB.PingContext(t.Context()) == nil })
		proxy.Arm("SELECT scope, key_hash", faultproxy.CutBefore)
		proxy.Arm("DELETE FROM onceward_parked ", faultproxy.CutAfter)
		f.MaintainUntil(func() bool { return f.Store.Stats().Applied == 1 }, h)
		contract.Deliver(t, h, run)
		f.WantEffects("p1 a1")
	})
}

func TestSuccessorWaitsForAParkInProgress(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		fixture := behindProxy(t, server)
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
			t.Run(level.String(), func(t *testing.T) {
				f, proxy := fixture(t)
				former := f.Reopen(sqldedup.Config{Isolation: level}).BatchHandler(
					func(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
						return contract.Record(ctx, tx, fresh[0])
					})
				owner := f.Reopen(sqldedup.Config{Isolation: level}).Handler(contract.Record)
				run := contract.Messages("a1 a2")

				held := proxy.Arm(commit, faultproxy.Hold)
				results := make(chan error, 2)
				go func() { results <- owner.Park(t.Context(), run[0], errDownstream) }()
				<-held.Happened()
				go func() { results <- errors.Join(former.Handle(t.Context(), run)...) }()
				awaitLockWaits(t, f.DB, 1)
				held.Release()
				contract.Must(t, errors.Join(<-results, <-results))
				f.WantEffects("")
				f.WantParked("a1 a2")
			})
		}
	})
}

// wantCleanPool checks that no connection keeps a setting of the store's.
func wantCleanPool(t *testing.T, server mysqltest.Server, db *sql.DB) {
	t.Helper()
	for range db.Stats().OpenConnections {
		conn, err := db.Conn(t.Context())
		contract.Must(t, err)
		defer func() { contract.Must(t, conn.Close()) }()
		var clean bool
		contract.Must(t, conn.QueryRowContext(t.Context(),
			fmt.Sprintf("SELECT @@autocommit AND @@%s = @@global.%[1]s", server.IsolationVariable())).Scan(&clean))
		contract.Equal(t, "the connection is as it was", clean, true)
	}
}
