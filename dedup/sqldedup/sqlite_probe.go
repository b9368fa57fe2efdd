package sqldedup

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/onceward/onceward/internal/setting"
)

// Levels of PRAGMA synchronous.
const (
	sqliteFull  = 2
	sqliteExtra = 3
)

// probeSQLite checks the settings that conn got from its DSN. needsExtra is true
// if a commit is the deletion of the journal, and SQLite is not set to sync that.
func probeSQLite(ctx context.Context, conn *sql.Conn, config Config) (needsExtra bool, err error) {
	var (
		file, journal string
		synchronous   int
	)
	err = conn.QueryRowContext(ctx, "SELECT file, journal_mode, synchronous "+
		"FROM pragma_database_list, pragma_journal_mode, pragma_synchronous WHERE name = 'main'").Scan(&file, &journal, &synchronous)
	switch {
	case err != nil:
		return false, err
	case journal == "off", journal == "memory" && file != "":
		return false, setting.Problem{
			Found: "journal_mode is " + journal + ", so half a transaction may persist", Fix: "put _pragma=journal_mode(WAL) in the DSN",
		}
	case file == "" || config.AllowLostCommits:
		return false, nil
	case synchronous < sqliteFull:
		return false, notDurable(fmt.Sprintf("synchronous is %d", synchronous), "put _pragma=synchronous(FULL) in the DSN")
	}
	return journal == "delete" && synchronous < sqliteExtra, nil
}
