package outbox

import (
	"context"
	"fmt"
)

func sqliteDialect() dialect {
	return dialect{
		schema:      SQLiteSchema(),
		schemaName:  "outbox.SQLiteSchema",
		checkServer: checkSQLite,
		checkTables: checkSQLiteTables,
		byTopic:     "onceward_outbox INDEXED BY onceward_outbox_queue",
		bySeq:       "onceward_outbox NOT INDEXED", // which still allows the primary key
		deleteBySeq: "DELETE FROM onceward_outbox NOT INDEXED",
		now:         "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
		// One can read while the other waits to write.
		connections: 2,
		embedded:    true,
	}
}

func checkSQLite(ctx context.Context, d *database) error {
	if _, err := collect(ctx, d, "SELECT count(*) FROM sqlite_schema", scanOne[int]); err != nil {
		return fmt.Errorf("read SQLite's schema: %w", err)
	}
	return nil
}

func checkSQLiteTables(ctx context.Context, d *database) error {
	keys, err := collect(ctx, d, "SELECT name || ' ' || upper(type) FROM pragma_table_info('onceward_outbox') WHERE pk", scanOne[string])
	if err != nil {
		return fmt.Errorf("read the columns of onceward_outbox: %w", err)
	}
	if len(keys) != 1 || keys[0] != "seq INTEGER" {
		return fmt.Errorf("%w: onceward_outbox.seq must be INTEGER PRIMARY KEY AUTOINCREMENT", ErrSchema)
	}
	return nil
}
