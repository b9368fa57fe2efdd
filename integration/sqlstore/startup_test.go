package sqlstore_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

func TestTablesThatCannotKeepThePromiseAreRefused(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, nil))
		// Each is met ahead of those before it.
		for _, step := range []struct{ damage, remedy string }{
			{"onceward_conflicts DROP KEY onceward_conflicts_content", "add UNIQUE (store, scope, id, fingerprint)"},
			{"onceward_calls MODIFY id BINARY(255)", "column id is binary(255)"},
			{"onceward_claims MODIFY id VARCHAR(255) COLLATE utf8mb4_bin", "make it VARBINARY(255)"},
			{"onceward_claims MODIFY id VARBINARY(64)", "column id is varbinary(64)"},
			{"onceward_claims DROP PRIMARY KEY, ADD PRIMARY KEY (store, scope, id(16))", "make it PRIMARY KEY (store, scope, id)"},
			{"onceward_claims ENGINE = MyISAM", "ALTER TABLE `onceward_claims` ENGINE = InnoDB"},
		} {
			f.Exec("ALTER TABLE " + step.damage)
			_, err := sqldedup.MySQL(t.Context(), f.DB, sqldedup.Config{Name: "billing", Logger: slog.New(slog.DiscardHandler)})
			contract.WantError(t, err, sqldedup.ErrSchema, step.remedy)
		}
	})
}

func TestUsersTableThatCannotRollBackIsNamed(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, database(server, nil))
		f.Exec("ALTER TABLE effects ENGINE = MyISAM")
		var log bytes.Buffer
		f.Reopen(sqldedup.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		_, err := contract.Handle(t.Context(), f.Store.Handler(contract.RecordBuffered), contract.Messages("a1"))
		if !strings.Contains(log.String(), "table=effects") || !strings.Contains(fmt.Sprint(err), "ENGINE = InnoDB") {
			t.Errorf("got %v, and the log:\n%s", err, &log)
		}
		f.WantEffects("")
	})
}

// The settings are the whole server's, so this one is the test's own.
func TestServerThatMayLoseCommitsIsRefused(t *testing.T) {
	t.Parallel()
	db := mysqltest.Open(t, mysqltest.Private(t).Config(t))
	db.SetMaxIdleConns(0) // a session keeps the packet size that it began with
	openWith := func(setting string, allow bool) error {
		_, err := db.Exec("SET GLOBAL " + setting)
		contract.Must(t, err)
		_, err = sqldedup.MySQL(t.Context(), db, sqldedup.Config{Name: "billing", AllowLostCommits: allow})
		return err
	}
	contract.WantError(t, openWith("sync_binlog = 0", false), sqldedup.ErrNotDurable, "sync_binlog is 0: set it to 1")
	contract.Must(t, openWith("sync_binlog = 1", false))
	contract.WantError(t, openWith("innodb_flush_log_at_trx_commit = 2", false),
		sqldedup.ErrNotDurable, "innodb_flush_log_at_trx_commit is 2: set it to 1")
	contract.Must(t, openWith("sync_binlog = 0", true))
	if err := openWith("max_allowed_packet = 1048576", true); !strings.Contains(fmt.Sprint(err), "max_allowed_packet is 1048576") {
		t.Errorf("got %v, want the setting named", err)
	}
}
