package outbox_test

import (
	"database/sql"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/outboxcontract"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func TestUnsafeTablesAreRefusedWithWhatToChange(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		for change, mention := range map[string]string{
			"ALTER TABLE onceward_outbox ENGINE = MyISAM":                         `engine of onceward_outbox is "myisam": change it to InnoDB`,
			"ALTER TABLE onceward_outbox_keys DROP PRIMARY KEY":                   "primary key of onceward_outbox_keys",
			"ALTER TABLE onceward_outbox MODIFY topic VARCHAR(249) NOT NULL":      "change it to VARBINARY(249)",
			"ALTER TABLE onceward_outbox MODIFY large_message BLOB":               "change it to MEDIUMBLOB",
			"ALTER TABLE onceward_outbox MODIFY seq BIGINT NOT NULL":              "AUTO_INCREMENT",
			"ALTER TABLE onceward_outbox_shelf MODIFY message VARBINARY(100)":     "change it to VARBINARY(1024)",
			"ALTER TABLE onceward_outbox_shelf DROP INDEX onceward_outbox_by_key": "onceward_outbox_by_key",
		} {
			contract.New(t, database(server)).ExpectRefusal(change, mention)
		}
	})
}

func TestUnsafeSettingsAreRefusedWithWhatToChange(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		dsn := database(server, isolation(server, "READ-UNCOMMITTED"), func(c *mysql.Config) { c.Params["autocommit"] = "0" }).DSN(t)
		db, err := sql.Open("mysql", dsn)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = db.Close() }()
		_, err = outbox.MySQL(t.Context(), db, outbox.Config{})
		for _, mention := range []string{"autocommit=1", "set it to READ-COMMITTED"} {
			if err == nil || !strings.Contains(err.Error(), mention) {
				t.Errorf("got %v; want an error with %q", err, mention)
			}
		}
	})
}

func TestRowIsOnDiskBeforeItIsSent(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server))
		var binlogSyncsFirst bool
		f.Must(f.DB.QueryRowContext(f.Ctx, "SELECT @@log_bin AND @@sync_binlog = 1").Scan(&binlogSyncsFirst))
		f.Commit(contract.Message("k", "v"))
		r := f.NewRelay(outbox.Config{}, producer.Config{})
		r.SQL.Cut("UPDATE onceward_outbox_state SET syncs")
		r.Start()
		f.Await("the row is sent, or cannot be synced", func() bool { return r.Stats().Sent > 0 || r.SQL.Refused() >= 3 })
		if sent := r.Stats().Sent > 0; sent != binlogSyncsFirst {
			t.Errorf("binary log synced: %v; sent without a sync: %v", binlogSyncsFirst, sent)
		}
		r.SQL.Mend()
		f.AwaitBacklog(0)
		seen := r.SQL.Seen("")
		at := func(part string) int {
			return slices.IndexFunc(seen, func(s string) bool { return strings.Contains(s, part) })
		}
		read, synced := at("SELECT seq, key_hash"), at("syncs + 1")
		if binlogSyncsFirst && synced >= 0 || !binlogSyncsFirst && synced < read {
			t.Errorf("binary log synced: %v; the relay ran:\n%s", binlogSyncsFirst, strings.Join(seen, "\n"))
		}
	})
}

func TestCutLinkLosesNothingAndMakesNoCopies(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		var proxy *faultproxy.Proxy
		f := contract.New(t, database(server, func(c *mysql.Config) {
			proxy = faultproxy.New(t, c.Addr)
			c.Addr = proxy.Addr()
		}))
		want := contract.History{}
		var faults []*faultproxy.Fault
		for _, statement := range []string{"SET turn", "SELECT EXISTS", "SELECT seq, key_hash", "DELETE onceward_outbox", "DELETE k"} {
			faults = append(faults, proxy.Arm(statement, faultproxy.CutBefore), proxy.Arm(statement, faultproxy.CutAfter))
		}
		f.Commit(contract.Message("once", "so its lock row is swept"))
		want["once"] = []string{"so its lock row is swept"}
		f.StartRelay()
		f.FeedUntil("each statement has lost its request and its reply", want, func() bool {
			return !slices.ContainsFunc(faults, func(fault *faultproxy.Fault) bool {
				select {
				case <-fault.Happened():
					return false
				default:
					return true
				}
			})
		})
		f.ExpectOnce(contract.Topic, want)
	})
}

func TestRelayOutlastsAKilledServer(t *testing.T) {
	server, d := mysqltest.Private(t), database(mysqltest.MySQL)
	d.DSN = func(t testing.TB) string { return server.Config(t).FormatDSN() }
	f, want := contract.New(t, d), contract.History{}
	r := f.NewRelay(outbox.Config{}, producer.Config{})
	release := r.Cable.Hold("key-")
	defer release()
	r.Start()
	f.Commit(want.Add(20)...)
	f.Await("messages are on their way", func() bool { return r.Cable.Held.Load() > 0 })
	f.Commit(want.Add(20)...)
	lost := f.Begin(contract.Message("key-0", "never committed"))

	server.Kill()
	release()
	f.Await("they are stored, though their rows cannot be deleted", func() bool { return r.Stats().Sent > 0 })
	if lost.Commit() == nil {
		t.Error("a transaction outlived the server")
	}
	server.Restart()
	f.Commit(want.Add(20)...)
	f.AwaitBacklog(0)
	f.ExpectOnce(contract.Topic, want)
}
