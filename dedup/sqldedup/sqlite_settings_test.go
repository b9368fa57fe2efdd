package sqldedup_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedup/sqldedup"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

func TestSQLiteThatMayLoseCommitsIsRefused(t *testing.T) {
	db := sqliteFile("?_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)").Open(t)
	_, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "billing"})
	contract.WantError(t, err, sqldedup.ErrNotDurable, "synchronous(FULL)", "AllowLostCommits")
	_, err = sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "billing", AllowLostCommits: true})
	contract.Must(t, err)
}

func TestSQLiteWithoutAJournalIsRefused(t *testing.T) {
	for _, mode := range []string{"OFF", "MEMORY"} {
		db := sqliteFile("?_pragma=journal_mode(" + mode + ")").Open(t)
		_, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "billing", AllowLostCommits: true})
		if !strings.Contains(fmt.Sprint(err), "journal_mode(WAL)") {
			t.Errorf("%s: got %v, want the setting named", mode, err)
		}
	}
}

// At FULL, a journal whose deletion was lost with the power would undo its commit.
func TestPlainDSNSyncsTheDeletionOfTheJournal(t *testing.T) {
	f := contract.New(t, sqliteFile(""))
	f.DB.SetMaxOpenConns(1)
	var during int
	contract.Must(t, f.Transact(func(ctx context.Context, tx *sqldedup.Tx) error {
		return tx.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&during)
	}))
	contract.Equal(t, "synchronous in the transaction", during, 3)
	contract.Equal(t, "synchronous afterwards", f.Rows("PRAGMA synchronous"), []string{"2"})
}
