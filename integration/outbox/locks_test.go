package outbox_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/outboxcontract"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// sendAroundAnOpenRow enqueues rows 1 to 5, of which 4 stays open while the
// others are sent and deleted.
func sendAroundAnOpenRow(f *contract.Fixture) (four *sql.Tx, sent contract.History) {
	sent = contract.History{}
	f.Commit(sent.Add(3)...)
	four = f.Begin(contract.Message("late", "4"))
	f.Commit(contract.Message("prompt", "5"))
	sent["prompt"] = []string{"5"}
	if seq := f.Pending()[3].Seq; seq != 5 {
		f.Fatalf("the row after the open one has seq %d", seq)
	}
	f.StartRelay()
	f.AwaitBacklog(0)
	f.ExpectOnce(contract.Topic, sent)
	return four, sent
}

func TestRowThatCommitsAfterALaterOneWasSentIsSent(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) {
		f := contract.New(t, d)
		four, want := sendAroundAnOpenRow(f)
		f.Must(four.Commit())
		f.Commit(contract.Message("late", "6"))
		f.AwaitBacklog(0)
		want["late"] = []string{"4", "6"}
		f.ExpectOnce(contract.Topic, want)
	})
}

func TestRowThatRollsBackIsNotWaitedFor(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) {
		f := contract.New(t, d)
		four, want := sendAroundAnOpenRow(f)
		f.Must(four.Rollback())
		f.Commit(contract.Message("late", "6"))
		f.AwaitBacklog(0)
		want["late"] = []string{"6"}
		f.ExpectOnce(contract.Topic, want)
	})
}

// The rows on either side are deleted as ranges, which must neither wait for it nor take it along.
func TestOpenRowBetweenLongRunsIsNeitherAwaitedNorDeleted(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) {
		f, want := contract.New(t, d), contract.History{}
		f.Commit(want.Add(100)...)
		between := f.Begin(contract.Message("between", "v"))
		f.Commit(want.Add(100)...)
		last := f.Begin(contract.Message("last", "v"))
		r := f.StartRelay()
		f.AwaitBacklog(0)
		if len(r.SQL.Seen("(PRIMARY) WHERE (seq BET")) == 0 {
			t.Errorf("no range was deleted: %q", r.SQL.Seen("DELETE"))
		}
		f.Must(errors.Join(between.Commit(), last.Commit()))
		f.AwaitBacklog(0)
		want["between"], want["last"] = []string{"v"}, []string{"v"}
		f.ExpectOnce(contract.Topic, want)
	})
}

// expectFlowPastAnOpenRow lets a relay go on that is about to delete a long run of rows
// which are gone. A server that looked for that range would come upon the open row, and wait.
func expectFlowPastAnOpenRow(f *contract.Fixture, want contract.History, goOn func()) {
	open := f.Begin(contract.Message("open", "v"))
	defer func() { f.Must(open.Rollback()) }()
	f.Commit(want.Add(1)...)
	goOn()
	f.AwaitBacklog(0)
	f.Expect(contract.Topic, want)
}

// The first attempt may have worked, with only its answer lost.
func TestRepeatedDeleteWaitsForNoOpenRow(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) {
		f, want := contract.New(t, d), contract.History{}
		f.Commit(want.Add(100)...)
		r := f.NewRelay(outbox.Config{}, producer.Config{})
		r.SQL.Cut("DELETE onceward_outbox")
		r.Start()
		f.Await("the delete fails", func() bool { return r.SQL.Refused() > 0 })
		f.Exec("DELETE FROM onceward_outbox")
		expectFlowPastAnOpenRow(f, want, r.SQL.Mend)
	})
}

func TestDeleteOfWhatAnotherRelayHasSentWaitsForNoOpenRow(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) {
		f, want := contract.New(t, d), contract.History{}
		f.Commit(want.Add(100)...)
		var atLast atomic.Bool
		woken := make(chan struct{})
		wake := sync.OnceFunc(func() { close(woken) })
		defer wake()
		freezeAtLast := kafka.BalancerFunc(func(m kafka.Message, _ ...int) int {
			if string(m.Key) == "key-99" {
				atLast.Store(true)
				<-woken
			}
			return 0
		})
		stalled := f.NewRelay(outbox.Config{LeaseTime: contract.ShortLease}, producer.Config{Balancer: freezeAtLast}).Start()
		f.Await("all but the last are queued", atLast.Load)
		_ = stalled.Producer.Flush(f.Ctx) // which fails if the lease has lapsed already
		first := kafka.BalancerFunc(func(kafka.Message, ...int) int { return 0 })
		successor := f.NewRelay(outbox.Config{}, producer.Config{Balancer: first}).Start()
		f.AwaitBacklog(0)
		successor.Stop()
		expectFlowPastAnOpenRow(f, want, wake)
	})
}

// A server that gave up on the index for so long a list would scan, and wait for the open row.
func TestFullPageOfScatteredRowsIsDeletedPastAnOpenRow(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, func(c *mysql.Config) { c.Params["auto_increment_increment"] = "2" }))
		f.Commit(slices.Repeat(contract.History{}.Add(1), 4096)...)
		open := f.Begin(contract.Message("open", "v"))
		r := f.StartRelay()
		f.AwaitBacklog(0)
		if deletes := r.SQL.Seen("(PRIMARY) WHERE ((seq IN"); len(deletes) != 1 {
			t.Errorf("the lists that were deleted: %q", deletes)
		}
		f.Must(open.Rollback())
	})
}

// awaitKeyLock returns once a statement of this database is running that locks
// a key, or once done is no longer empty.
func awaitKeyLock(f *contract.Fixture, done chan error) {
	f.Await("a writer waits for the key", func() bool {
		var n int
		f.Must(f.DB.QueryRowContext(f.Ctx, `SELECT count(*) FROM information_schema.PROCESSLIST
			WHERE DB = DATABASE() AND INFO LIKE 'INSERT INTO onceward_outbox_keys%'`).Scan(&n))
		return n > 0 || len(done) > 0
	})
}

// A enqueues first. B then sets out to change the order before A does, which
// without the key's lock would leave the events in the opposite order to the changes.
func TestEventsLeaveInTheOrderOfTheChangesThoughEnqueuedInAnother(t *testing.T) {
	for name, changesFirst := range map[string]bool{"BEnqueuesThenChanges": false, "BChangesThenEnqueues": true} {
		t.Run(name, func(t *testing.T) {
			atEitherLevel(t, func(t *testing.T, d contract.Database) { raceForOneOrder(contract.New(t, d), changesFirst) })
		})
	}
}

func raceForOneOrder(f *contract.Fixture, bChangesFirst bool) {
	f.Exec("CREATE TABLE orders (id INT PRIMARY KEY, changes VARCHAR(10) NOT NULL)")
	f.Exec("INSERT INTO orders VALUES (7, '')")
	one, two, want := f.StartRelay(), f.StartRelay(), contract.History{}
	f.FeedUntil("both relays send", want, func() bool { return one.Stats().Sent > 0 && two.Stats().Sent > 0 })

	change := func(tx *sql.Tx, who string) error {
		_, err := tx.ExecContext(f.Ctx, "UPDATE orders SET changes = CONCAT(changes, ?) WHERE id = 7", who)
		return err
	}
	announce := func(tx *sql.Tx, who string) error { return outbox.Enqueue(f.Ctx, tx, contract.Message("order-7", who)) }
	finish := func(tx *sql.Tx, who string, steps ...func(*sql.Tx, string) error) error {
		for _, step := range steps {
			if err := step(tx, who); err != nil {
				return errors.Join(err, tx.Rollback())
			}
		}
		return tx.Commit()
	}
	bSteps := []func(*sql.Tx, string) error{announce, change}
	if bChangesFirst {
		bSteps = []func(*sql.Tx, string) error{change, announce}
	}

	a, b, bDone := f.Begin(), f.Begin(), make(chan error, 1)
	f.Must(announce(a, "A"))
	go func() { bDone <- finish(b, "B", bSteps...) }()
	awaitKeyLock(f, bDone)
	results := map[string]error{"A": finish(a, "A", change), "B": <-bDone}
	deadlocks := 0
	for who, err := range results {
		if isDeadlock(err) {
			deadlocks++
			err = finish(f.Begin(), who, announce, change)
		}
		f.Must(err)
	}
	if (deadlocks == 1) != bChangesFirst {
		f.Errorf("there were %d deadlocks", deadlocks)
	}

	var changes string
	f.Must(f.DB.QueryRowContext(f.Ctx, "SELECT changes FROM orders").Scan(&changes))
	want["order-7"] = []string{changes[:1], changes[1:]}
	f.AwaitBacklog(0)
	f.ExpectOnce(contract.Topic, want)
}

func TestSweepPassesOverAHeldKeyWhichStaysLocked(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) {
		f, want := contract.New(t, d), contract.History{}
		f.Commit(want.Add(5)...)
		open := f.Begin(want.Add(1)...)
		f.StartRelay()
		f.AwaitLockRows(1)

		rival, done := f.Begin(), make(chan error, 1)
		go func() { done <- outbox.Enqueue(f.Ctx, rival, contract.Message("key-0", "rival")) }()
		awaitKeyLock(f, done)
		f.Must(outbox.Enqueue(f.Ctx, open, want.Add(1)...))
		f.Must(open.Commit())
		f.Must(<-done)
		f.Must(rival.Commit())
		want["key-0"] = append(want["key-0"], "rival")
		f.AwaitBacklog(0)
		f.ExpectOnce(contract.Topic, want)
	})
}

func TestBusyKeyKeepsItsLockRowUntilItIsQuiet(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		f, want := contract.New(t, database(server)), contract.History{}
		f.Commit(want.Add(5)...)
		f.Commit(want.Add(2)...)
		f.Exec("UPDATE onceward_outbox_keys SET reused_at = reused_at + 3600 WHERE reused_at > 0")
		f.StartRelay()
		f.AwaitBacklog(0)
		f.AwaitLockRows(2)
		f.Exec("UPDATE onceward_outbox_keys SET reused_at = reused_at - 3605")
		f.AwaitLockRows(0)
	})
}

func TestOpenTransactionLocksNoOtherKey(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) {
		f := contract.New(t, d)
		keyless, otherTopic := contract.Message("", "v"), contract.Message("key-0", "v")
		keyless.Key, otherTopic.Topic = nil, "other"
		f.Commit(contract.History{}.Add(20)...)
		open := f.Begin(append(contract.History{}.Add(40), keyless)...)
		for i := range 40 {
			f.Commit(contract.Message(fmt.Sprint("another-", i), "v"))
		}
		f.Commit(keyless, otherTopic)
		f.AwaitBacklog(62)
		f.Must(open.Rollback())
	})
}
